// Posts the results of teaching commands.
PlaneTreeRTReporter {
	// Not posted, because a slider may send them continuously or the client sends them by itself.
	classvar silentCommands = #[
		'min-confidence', 'on-change', \hold, \threshold, \sensitivity, 'min-interval', \takes, \unlisten
	];
	const maxListedClassCount = 16;
	var connection, classes, <>verbose = true;
	var previousCommand, stepDescription, unpostedRevision, unpostedScore, takeRows, takeActions;

	*new { |connection, classes| ^super.newCopyArgs(connection, classes).init }

	init {
		takeActions = List.new;
		connection.onReply(\done, { |command, exampleCount| this.handleDone(command, exampleCount) });
		#[\undone, \redone].do { |name| connection.onReply(name, { |text| stepDescription = text }) };
		connection.onReply(\dropped, { |count, text| connection.postMessage(text) });
		connection.onReply(\trained, { |revision| unpostedRevision = revision });
		connection.onReply(\score, { |revision, score|
			unpostedScore = score;
			if(unpostedRevision.isNil) { this.postTraining };
		});
		connection.onReply(\take, { |id, label, exampleCount|
			takeRows = takeRows.add((id: id, label: label, examples: exampleCount))
		});
		connection.onError(\takes, { takeActions.clear });
		connection.onDisconnect { takeRows = nil };
	}

	postIfVerbose { |text| if(verbose) { connection.postMessage(text) } }

	handleDone { |command, exampleCount|
		var isRepeat = command == previousCommand and: { #['record-values', \listen].includes(command) };
		if(command == \takes) { this.deliverTakes };
		if(silentCommands.includes(command)) { ^this };
		case { isRepeat } { }
		{ command == \listen } { this.postIfVerbose("listening to scsynth") }
		{
			this.postIfVerbose("% done, % examples".format(command, exampleCount)
				++ if(stepDescription.isNil) { "" } { " (%)".format(stepDescription) })
		};
		previousCommand = command;
		stepDescription = nil;
	}

	// Called once the new tree's classes are known.
	postTraining {
		unpostedRevision !? {
			this.postIfVerbose("trained, revision " ++ unpostedRevision ++ this.formatClasses)
		};
		if((unpostedScore ? -1) >= 0) { this.postIfVerbose(this.formatScore(unpostedScore)) };
		unpostedRevision = unpostedScore = nil;
	}

	formatScore { |score|
		^switch(classes.kind,
			\regression, { "held-out error % of the output range".format((1 - score).round(0.001)) },
			\gesture, { "held-out F-measure %".format(score.round(0.001)) },
			{ "held-out accuracy %".format(score.round(0.001)) }
		)
	}

	formatClasses {
		var numbers = classes.labels.keys.asArray.sort.select { |number| classes.exampleCounts[number] > 0 };
		if(numbers.isEmpty) { ^"" };
		if(numbers.size > maxListedClassCount) { ^": % classes".format(numbers.size) };
		^": " ++ numbers.collect { |number|
			"% % (% examples)".format(number, classes.labels[number], classes.exampleCounts[number])
		}.join(", ")
	}

	requestTakes { |action|
		takeActions.add(action ? { |takes| connection.postMessage(this.formatTakes(takes)) });
		connection.sendCommand(\takes);
	}

	// One reply serves every pending request, so that a lost reply cannot shift the later ones.
	deliverTakes {
		var takes = takeRows ? [], actions = takeActions;
		takeRows = nil;
		takeActions = List.new;
		actions.do(_.value(takes));
	}

	formatTakes { |takes|
		var rows = [["id", "examples", "label"]] ++ takes.collect(_.atAll(#[\id, \examples, \label]));
		if(takes.isEmpty) { ^"no takes" };
		^"takes, oldest first" ++ rows.collect { |row|
			"\n%  %  %".format(row[0].asString.padLeft(6), row[1].asString.padLeft(8), row[2])
		}.join
	}
}
