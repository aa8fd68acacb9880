// A model's kind and classes, as the server last listed them.
PlaneTreeRTClasses {
	var connection, onUpdate, <kind, <labels, <exampleCounts, previousLabels, pendingRows;

	*new { |connection, onUpdate| ^super.newCopyArgs(connection, onUpdate).init }

	init {
		labels = IdentityDictionary.new;
		exampleCounts = IdentityDictionary.new;
		previousLabels = IdentityDictionary.new;
		connection.onReply(\class, { |...row| pendingRows = pendingRows.add(row) });
		connection.onReply(\described, { |newKind| this.updateClasses(newKind) });
		connection.onReply(\done, { |command|
			if(#[\rename, 'relabel-take', \clear, \undo, \redo].includes(command)) { this.requestClasses }
		});
	}

	// The reply to `describe` marks the end of the list.
	requestClasses {
		connection.sendRequest(\classes);
		connection.sendRequest(\describe);
	}

	updateClasses { |newKind|
		kind = if(newKind != '') { newKind };
		labels.clear;
		exampleCounts.clear;
		pendingRows.do { |row| labels[row[0]] = row[1]; exampleCounts[row[0]] = row[2] };
		pendingRows = nil;
		if(labels.notEmpty) { this.postChangedNumbers };
		onUpdate.value;
	}

	// Synths map sound from class numbers, so a change would otherwise be heard but not explained.
	postChangedNumbers {
		var numbers = previousLabels.keys.asArray.sort.reject { |n| labels[n] == previousLabels[n] };
		var changes = numbers.collect { |number|
			"% was %, and is now %".format(number, previousLabels[number], labels[number] ? "unused")
		};
		if(changes.notEmpty) {
			connection.postMessage("class numbers changed: %.".format(changes.join("; ")))
		};
		previousLabels = labels.copy;
	}

	findNumber { |label| ^labels.findKeyForValue(label) ? 0 }

	// Returns the Symbol that the server's replies use. sendMsg would encode nil as the label 0.
	*convertLabel { |label|
		if(label.isNumber) { ^(if(label.frac == 0) { label.asInteger } { label }).asSymbol };
		if(label.isKindOf(Symbol) or: { label.isString }) { ^label.asSymbol };
		Error("PlaneTreeRT: label must be a Symbol, a String or a number; got %.".format(label)).throw
	}
}
