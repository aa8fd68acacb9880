// Requests from sclang and from Synths. A request id maps each reply to its callback.
// Requests from sclang have single-use ids from 0 up; requests from Synths reuse negative ids.
PlaneTreeRTRequests {
	const maxPendingCount = 65536; // callbacks of older unanswered requests are discarded
	const idMask = 0x7FFFFFFF;
	const idleRateHz = 10; // a constant input is resent, to pick up a new tree or a server restart
	var connection, onResult, onValues, requestAddress, callbacks, requestIDsBySynth;
	var lastRequestID = 0, lastSynthRequestID = 0;

	*new { |connection, onResult, onValues| ^super.newCopyArgs(connection, onResult, onValues).init }

	init {
		requestAddress = connection.makeAddress(\ask);
		callbacks = IdentityDictionary.new;
		requestIDsBySynth = Dictionary.new;
		connection.onReply(\answer, { |id ...fields| this.handleReply(id, fields) });
		this.forwardSynthInputs("synth/ask", 0, { |node, name, fields|
			this.makeAnswerMessages(node, name, fields)
		});
		this.forwardSynthInputs("synth/gesture", 0, { |node, name, fields|
			this.makeAnswerMessages(node, name, fields).add(['/n_set', node, name ++ "Trig", 1])
		});
		this.forwardSynthInputs("synth/values", 1, { |node, name, fields, header|
			this.makeValuesMessages(node, name, fields, header[0].asInteger)
		});
		connection.addResponder('/n_end', { |message, time, scsynthAddr|
			requestIDsBySynth.removeAt([scsynthAddr.port, message[1]]).do { |id| callbacks.removeAt(id) }
		});
	}

	// The points of a stream share one id, by which the server tracks their history.
	sendPoint { |point, callback, isStream|
		if(isStream.not) { lastRequestID = lastRequestID + 1 & idMask };
		callbacks.removeAt(lastRequestID - maxPendingCount & idMask);
		callbacks[lastRequestID] = callback !? {
			{ |fields| if(this.areValues(fields)) { callback.value(fields) } { callback.valueArray(fields) } }
		};
		connection.sendMessage([requestAddress, lastRequestID] ++ point);
	}

	// `fields` are a regression model's values, or [path, label, confidence, number].
	handleReply { |id, fields|
		var callback = if(id < 0) { callbacks[id] } { callbacks.removeAt(id) };
		callback.value(fields);
		if(this.areValues(fields)) { onValues.value(fields) } { onResult.valueArray(fields) }
	}

	areValues { |fields| ^fields[0].isFloat }

	// A Synth sends `headerSize` constants and then its inputs. Each call of a `kr` method in each
	// Synth has one id, by which the server tracks its held class or its gesture history.
	forwardSynthInputs { |addressSuffix, headerSize, makeMessages|
		connection.addResponder(connection.makeAddress(addressSuffix), { |message, time, scsynthAddr|
			var nodeID = message[1], callIndex = message[2];
			var synthKey = [scsynthAddr.port, nodeID], ids = requestIDsBySynth[synthKey], controlName, header;
			if(ids.isNil) { requestIDsBySynth[synthKey] = ids = IdentityDictionary.new };
			if(ids[callIndex].isNil) {
				controlName = this.makeControlName(callIndex);
				header = message.drop(3).keep(headerSize);
				ids[callIndex] = lastSynthRequestID = lastSynthRequestID - 1;
				callbacks[lastSynthRequestID] = { |fields|
					// `/error -1` suppresses the failure message if the Synth has just ended.
					scsynthAddr.sendBundle(nil, ['/error', -1],
						*makeMessages.(nodeID, controlName, fields, header))
				};
			};
			connection.sendRequest(\ask, ids[callIndex], *message.drop(3 + headerSize))
		})
	}

	makeAnswerMessages { |nodeID, controlName, fields|
		if(this.areValues(fields)) {
			connection.postOnce(\kr, "the model outputs values, not classes. Use valuesKr.");
			^[]
		};
		^[['/n_setn', nodeID, controlName, 3, fields[0], fields[3], fields[2]]]
	}

	makeValuesMessages { |nodeID, controlName, fields, count|
		if(this.areValues(fields).not) {
			connection.postOnce(\kr, "the model outputs classes, not values. Use answerKr or gestureKr.");
			^[]
		};
		if(fields.size != count) {
			connection.postOnce(\kr,
				"valuesKr has count %; the model outputs % values.".format(count, fields.size))
		};
		^[['/n_setn', nodeID, controlName, min(count, fields.size)] ++ fields.keep(count)]
	}

	makeControlName { |callIndex| ^("planetree" ++ callIndex).asSymbol }

	answerKr { |in, gate, rate|
		var trigger, controlName;
		in = PlaneTreeRTGraph.convertInputs(in);
		trigger = this.buildTrigger(in, PlaneTreeRTGraph.isOpen(gate), rate);
		controlName = this.buildSender("synth/ask", in, trigger);
		^NamedControl.kr(controlName, [PlaneTreeRTGraph.initialPath, 0, 0])
	}

	valuesKr { |in, count, gate, rate, initialValues|
		var trigger, controlName;
		if(count.isInteger.not or: { count < 1 }) {
			Error("PlaneTreeRT: count must be an Integer of at least 1; got %.".format(count)).throw
		};
		in = PlaneTreeRTGraph.convertInputs(in);
		trigger = this.buildTrigger(in, PlaneTreeRTGraph.isOpen(gate), rate);
		controlName = this.buildSender("synth/values", [count] ++ in, trigger);
		^NamedControl.kr(controlName, initialValues.asArray.wrapExtend(count)).asArray
	}

	// Frames are sent at a constant rate, because stillness is what ends a gesture.
	gestureKr { |in, gate, rate|
		var trigger = Impulse.kr(this.limitRate(rate)) * PlaneTreeRTGraph.isOpen(gate);
		var controlName = this.buildSender("synth/gesture", PlaneTreeRTGraph.convertInputs(in), trigger);
		^[NamedControl.tr((controlName ++ "Trig").asSymbol, 0)]
			++ NamedControl.kr(controlName, [0, 0, 0]).drop(1)
	}

	// Returns the name of the control that receives the results. It is not a bus, so that Synths of
	// one SynthDef are independent.
	buildSender { |addressSuffix, values, trigger|
		var callIndex = UGen.buildSynthDef.children.size;
		SendReply.kr(trigger, connection.makeAddress(addressSuffix), values, callIndex);
		^this.makeControlName(callIndex)
	}

	// A trigger must return to zero before it fires again.
	limitRate { |rate| ^min(rate, ControlRate.ir / 3) }

	// Fires when the gate opens and at each step of the input, such as each FFT frame. An input that
	// changes in every block is sampled at `rate`, and a constant one at `idleRateHz`.
	buildTrigger { |in, isOpen, rate|
		// Decay falls by 60 dB, to 0.001, in `seconds`.
		var wasActive = { |signal, seconds| Decay.kr(signal, seconds) > 0.001 };
		var hasChanged = (in - Delay1.kr(in)).abs.sum > 0;
		var isContinuous = hasChanged * Delay1.kr(hasChanged);
		var sampleTrigger, idleTrigger;
		rate = this.limitRate(rate);
		sampleTrigger = Impulse.kr(rate) * wasActive.(isContinuous, 1 / rate);
		idleTrigger = Impulse.kr(min(rate, idleRateHz)) * (1 - wasActive.(hasChanged, 1 / idleRateHz));
		^isOpen * (
			Trig1.kr(isOpen, ControlDur.ir) + (hasChanged - isContinuous) + sampleTrigger + idleTrigger
		)
	}
}
