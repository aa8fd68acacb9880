// A client for one model of `planetree serve`. The class methods control the server, and evaluate
// bare trees locally.
PlaneTreeRT {
	const maxSeconds = 2;
	classvar <>defaultAddr, >program, instances;
	var <name, connection, classes, reporter, requests, treeBuffer, listener, triggers;
	var <>onResult, <>onHit, <>onGesture, <>onValues, <>onTrained;

	*initClass {
		Class.initClassTree(NetAddr);
		defaultAddr = NetAddr("127.0.0.1", 57140);
		instances = IdentityDictionary.new;
	}

	// One instance per name, so that re-evaluating a line does not disconnect running Synths.
	*new { |name, addr|
		var client;
		if(name.isNil) { Error("PlaneTreeRT: name is required, as in PlaneTreeRT(\\snare).").throw };
		name = name.asSymbol;
		client = instances[name];
		if(client.isNil) { instances[name] = client = super.new.prInit(name, addr ? defaultAddr) };
		addr !? { client.addr = addr };
		^client
	}

	*program { ^program ?? { PlaneTreeRTProgram.getDefault } }

	*boot { |showPath, port, options|
		port !? { this.prSetDefaultPort(port) };
		PlaneTreeRTServer.at(defaultAddr).boot(showPath, options)
	}

	*waitForBoot { |onComplete, onFailure|
		PlaneTreeRTServer.at(defaultAddr).waitForBoot(onComplete, onFailure)
	}

	*quit { PlaneTreeRTServer.at(defaultAddr).quit }

	*openPage { PlaneTreeRTServer.at(defaultAddr).openPage }

	// Clients that were created with the previous default follow it, unless it has a booted server.
	*prSetDefaultPort { |port|
		var previousAddr = defaultAddr;
		if(port.isInteger.not or: { port.inclusivelyBetween(1, 65535).not }) {
			Error("PlaneTreeRT.boot: port must be an Integer from 1 to 65535; got %.".format(port)).throw
		};
		defaultAddr = NetAddr("127.0.0.1", port);
		if(PlaneTreeRTServer.at(previousAddr).state == \stopped) {
			instances.do { |client|
				if(client.addr === previousAddr and: { client.connected.not }) { client.addr = defaultAddr }
			}
		}
	}

	*classify { |point, treedata| ^PlaneTreeRTTraversal.classify(point, treedata) }

	*treedist { |a, b| ^PlaneTreeRTTraversal.computeDistance(a, b) }

	*kr { |treebuf, in, gate = 1| ^PlaneTreeRTGraph.buildPath(treebuf, in, gate) }

	prInit { |modelName, serverAddr|
		name = modelName;
		connection = PlaneTreeRTConnection(name, serverAddr, { this.prHandleNewRevision });
		classes = PlaneTreeRTClasses(connection, { reporter.postTraining });
		reporter = PlaneTreeRTReporter(connection, classes);
		requests = PlaneTreeRTRequests(connection,
			{ |...result| this.prHandleResult(*result) }, { |values| onValues.value(values) });
		treeBuffer = PlaneTreeRTBuffer(connection);
		listener = PlaneTreeRTListener(connection);
		triggers = PlaneTreeRTTriggers.new;
		connection.onReply(\out, { |...result| onResult.valueArray(result) });
		connection.onReply(\values, { |...values| onValues.value(values) });
		connection.onReply(\gesture, { |path, label, confidence|
			this.prHandleGesture(path, label, confidence, classes.findNumber(label))
		});
		connection.addResponder(connection.makeAddress(\hit), { |message, arrivalTime, sender|
			if(sender == connection.addr) { this.prHandleHit(arrivalTime, *message.drop(1)) }
		});
		connection.onReply(\trained, { |revision| onTrained.value(revision) });
	}

	prHandleNewRevision {
		classes.requestClasses;
		treeBuffer.reloadTree;
	}

	prHandleResult { |path, label, confidence, number|
		if(classes.kind == \gesture) { ^this.prHandleGesture(path, label, confidence, number) };
		onResult.value(path, label, confidence);
	}

	prHandleGesture { |path, label, confidence, number|
		triggers.handleEvent(label, number, confidence, 1, 0);
		onGesture.value(path, label, confidence, number);
		onResult.value(path, label, confidence);
	}

	prHandleHit { |arrivalTime, path, label, confidence, loudness, velocity = 1, number = 0, age = 0|
		// Relative to the logical time, from which bundles are scheduled, even if sclang was busy.
		age = age + thisThread.seconds - arrivalTime;
		triggers.handleEvent(label, number, confidence, velocity, age);
		onHit.value(path, label, confidence, loudness, velocity, number, age);
		onResult.value(path, label, confidence);
	}

	verbose { ^reporter.verbose }

	verbose_ { |flag| reporter.verbose = flag }

	kind { ^classes.kind }

	labels { ^classes.labels }

	addr { ^connection.addr }

	addr_ { |netAddr| connection.addr = netAddr }

	connected { ^connection.revision.notNil }

	revision { ^connection.revision }

	dimensions { ^connection.dimensions }

	examples { ^connection.exampleCount }

	free {
		if(instances[name] === this) { instances.removeAt(name) };
		treeBuffer.free;
		listener.stop;
		connection.free;
	}

	storeArgs { ^[name] }

	printOn { |stream| this.storeOn(stream) }

	// Classification

	classify { |point, action|
		requests.sendPoint(this.prValidateNumbers(point, \point), action, classes.kind == \gesture)
	}

	kr { |in, gate = 1, rate = 100| ^this.answerKr(in, gate, rate).first }

	answerKr { |in, gate = 1, rate = 100| ^requests.answerKr(in, gate, rate) }

	valuesKr { |in, count, gate = 1, rate = 100, initialValues = 0|
		^requests.valuesKr(in, count, gate, rate, initialValues)
	}

	gestureKr { |in, gate = 1, rate = 100| ^requests.gestureKr(in, gate, rate) }

	send { |point|
		connection.sendMessage([connection.makeAddress(\in)] ++ this.prValidateNumbers(point, \point))
	}

	localKr { |in, gate = 1| ^treeBuffer.kr(in, gate) }

	load { |server| treeBuffer.load(server ? Server.default) }

	loadedRevision { ^treeBuffer.loadedRevision }

	// Audio input

	listen { |signal| ^listener.ar(signal) }

	unlisten { listener.stop }

	listening { ^listener.isListening }

	// Events

	trigKr { |label| ^triggers.kr(label !? { PlaneTreeRTClasses.convertLabel(label) }) }

	mapSynth { |label, defName, args|
		triggers.mapSynth(PlaneTreeRTClasses.convertLabel(label), defName, args)
	}

	latency { ^triggers.latency }

	latency_ { |seconds| triggers.latency = seconds }

	// Teaching

	create { connection.sendCommand(\create) }

	add { |label, point|
		connection.sendCommand(\add, this.prValidateLabel(label), *this.prValidateNumbers(point, \point))
	}

	record { |label| connection.sendCommand(\record, this.prValidateLabel(label)) }

	recordValues { |values|
		connection.sendCommand('record-values', *this.prValidateNumbers(values, \values))
	}

	recordGesture { |label| connection.sendCommand('record-gesture', this.prValidateLabel(label)) }

	stop { connection.sendCommand(\stop) }

	train { connection.sendCommand(\train) }

	restoreTree { connection.sendCommand('restore-tree') }

	// Editing

	takes { |action| reporter.requestTakes(action) }

	undo { connection.sendCommand(\undo) }

	redo { connection.sendCommand(\redo) }

	forget { |label| connection.sendCommand(\forget, this.prValidateLabel(label)) }

	remove { |exampleID| connection.sendCommand(\remove, exampleID.asInteger) }

	rename { |oldLabel, newLabel|
		connection.sendCommand(\rename, this.prValidateLabel(oldLabel), this.prValidateLabel(newLabel))
	}

	relabelTake { |takeID, label|
		connection.sendCommand('relabel-take',
			this.prValidateNumber(takeID, \takeID), this.prValidateLabel(label))
	}

	deleteTake { |takeID| connection.sendCommand('delete-take', this.prValidateNumber(takeID, \takeID)) }

	clear { connection.sendCommand(\clear) }

	delete { connection.sendCommand(\delete) }

	// Settings

	gate { |open = 1| connection.sendCommand(\gate, open.binaryValue) }

	minConfidence { |threshold = 0| connection.sendCommand('min-confidence', threshold) }

	changesOnly { |flag = true| connection.sendCommand('on-change', flag.binaryValue) }

	hold { |seconds = 0| connection.sendCommand(\hold, seconds * 1000) }

	threshold { |db| this.prSendAudioSetting(\threshold, db) }

	sensitivity { |amount| this.prSendAudioSetting(\sensitivity, amount) }

	minInterval { |seconds| this.prSendAudioSetting('min-interval', this.prConvertDuration(seconds)) }

	mode { |modeName| connection.sendCommand(\mode, modeName.asString) }

	window { |seconds| this.prSendAudioSetting(\window, this.prConvertDuration(seconds)) }

	channel { |number| this.prSendAudioSetting(\channel, number) }

	prSendAudioSetting { |command, value|
		connection.sendCommand(command, if(value == \auto) { value } { this.prValidateNumber(value, command) })
	}

	// Returns milliseconds. No duration exceeds `maxSeconds`, so a larger one is in milliseconds.
	prConvertDuration { |seconds|
		^if(seconds.isNumber and: { seconds <= maxSeconds }) { seconds * 1000 } { seconds }
	}

	// The server formats a numeric label itself.
	prValidateLabel { |label| ^if(label.isNumber) { label } { PlaneTreeRTClasses.convertLabel(label) } }

	// sendMsg would encode nil as 0.
	prValidateNumber { |value, argumentName|
		if(value.isNumber) { ^value };
		Error("%: % must be a number; got %.".format(this, argumentName, value)).throw
	}

	// Returns an Array, because sendMsg silently drops a FloatArray.
	prValidateNumbers { |numbers, argumentName|
		var values = numbers.asArray.as(Array);
		if(values.notEmpty and: { values.every(_.isNumber) }) { ^values };
		Error("%: % must be a flat array of numbers; got %.".format(this, argumentName, numbers)).throw
	}
}
