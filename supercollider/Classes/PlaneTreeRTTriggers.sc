// Turns a model's hits and gestures into new Synths, and into triggers in running Synths.
PlaneTreeRTTriggers {
	classvar controlCount = 0;
	var <>latency, synthsByLabel, controlNamesByLabel; // the empty label stands for every class

	*new { ^super.new.init }

	init {
		synthsByLabel = IdentityDictionary.new;
		controlNamesByLabel = IdentityDictionary.new;
	}

	mapSynth { |label, defName, args| synthsByLabel[label] = defName !? { [defName, args] } }

	kr { |label|
		label = label ? '';
		if(controlNamesByLabel[label].isNil) {
			// Numbered, because scsynth limits the length of a control's name.
			controlNamesByLabel[label] = ("planetreeTrig" ++ (controlCount = controlCount + 1)).asSymbol
		};
		^NamedControl.tr(controlNamesByLabel[label], 0)
	}

	handleEvent { |label, number, confidence, velocity, age|
		var server = Server.default, synth = synthsByLabel[label];
		var controlNames = controlNamesByLabel.atAll(if(label == \unknown) { [label] } { [label, ''] })
			.reject(_.isNil);
		var delay = latency !? { if(latency > age) { latency - age } };
		if(server.serverRunning.not or: { synth.isNil and: { controlNames.isEmpty } }) { ^this };
		server.makeBundle(delay, {
			// The root node forwards a control to every Synth that has it. A trigger must be positive.
			controlNames.do { |name| server.sendMsg('/n_set', 0, name, max(velocity, 1e-6)) };
			synth !? {
				Synth(synth[0], [velocity: velocity, number: number, confidence: confidence]
					++ synth[1].value(velocity).asArray, server)
			}
		})
	}
}
