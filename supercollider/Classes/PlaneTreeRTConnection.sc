// The OSC connection to one model of the server. It persists across Cmd-period and server restarts.
PlaneTreeRTConnection {
	const heartbeatSeconds = 0.5;
	const maxMissedHeartbeats = 4; // before a warning is posted
	const suppressionSeconds = 20; // a message repeated within this time is not posted again
	const maxMessagesPerTopic = 8; // distinct messages posted within suppressionSeconds
	var <name, <addr, onNewRevision, <revision, <dimensions, <exampleCount;
	var addressPrefix, responders, heartbeat, missedHeartbeats = 0, isStatusStale = false;
	var process, pollCallbacks, disconnectCallbacks;
	var recentMessages; // topic -> (text -> time of last occurrence)

	*new { |name, addr, onNewRevision| ^super.newCopyArgs(name, addr, onNewRevision).init }

	init {
		addressPrefix = "/planetree/%/".format(name);
		recentMessages = IdentityDictionary.new;
		process = PlaneTreeRTServer.at(addr).addDependant(this);
		this.onReply(\info, { |newDimensions, newExampleCount, newRevision|
			dimensions = newDimensions;
			exampleCount = newExampleCount;
			isStatusStale = false;
			this.updateRevision(newRevision);
		});
		this.onReply(\subscribed, { this.markResponsive });
		this.onReply(\trained, { |newRevision|
			this.updateRevision(newRevision);
			this.sendRequest(\status);
		});
		this.onReply(\added, { this.invalidateStatus });
		this.onReply(\done, { |command, newExampleCount|
			exampleCount = newExampleCount;
			this.invalidateStatus;
		});
		this.addResponder('/planetree/error', { |message, time, sender|
			if(sender == addr) { this.handleError(message[1].asString, message[2].asString) }
		});
		heartbeat = SkipJack({ this.sendHeartbeat }, heartbeatSeconds, name: addressPrefix);
		this.pollServer;
	}

	addr_ { |netAddr|
		if(netAddr != addr) {
			addr = netAddr;
			process.removeDependant(this);
			process = PlaneTreeRTServer.at(addr).addDependant(this);
			this.reconnect;
		}
	}

	// Called by `process` when the server has booted.
	update { this.reconnect }

	reconnect {
		this.markDisconnected;
		this.pollServer;
	}

	markDisconnected {
		revision = nil;
		disconnectCallbacks.do(_.value);
	}

	// Calls `callback` when the server may have restarted and lost its state.
	onDisconnect { |callback| disconnectCallbacks = disconnectCallbacks.add(callback) }

	// Calls `callback` at each heartbeat.
	onPoll { |callback| pollCallbacks = pollCallbacks.add(callback) }

	hasTree { ^(revision ? 0) > 0 }

	makeAddress { |command| ^(addressPrefix ++ command).asSymbol }

	// For user commands: an error reply is always posted.
	sendCommand { |command ...values|
		var address = this.makeAddress(command);
		recentMessages.removeAt(address);
		this.sendMessage([address] ++ values);
	}

	// Queues `message` while the server boots.
	sendMessage { |message| process.sendMessage(message) }

	// For automatic requests: a repeated error reply is suppressed, and none is sent during a boot.
	sendRequest { |command ...values|
		if(process.isLaunching.not) { addr.sendMsg(this.makeAddress(command), *values) }
	}

	// Calls `callback` with the arguments of each `replyName` message from the server.
	onReply { |replyName, callback|
		this.addResponder(this.makeAddress(replyName), { |message, time, sender|
			if(sender == addr) { callback.valueArray(message.drop(1)) }
		})
	}

	// Calls `callback` with the text of each error reply to `command`.
	onError { |command, callback|
		var address = this.makeAddress(command);
		this.addResponder('/planetree/error', { |message, time, sender|
			if(sender == addr and: { message[1] == address }) { callback.value(message[2]) }
		})
	}

	addResponder { |address, callback|
		responders = responders.add(OSCFunc(callback, address).permanent_(true))
	}

	postMessage { |text| "PlaneTreeRT(%): %".format(name, text).postln }

	postOnce { |topic, text|
		var now = Main.elapsedTime;
		var messageTimes = (recentMessages[topic] ?? { Dictionary.new })
			.select { |time| now - time < suppressionSeconds };
		if(messageTimes[text].isNil) {
			if(messageTimes.size == maxMessagesPerTopic) { ^this };
			this.postMessage(text);
		};
		recentMessages[topic] = messageTimes.put(text, now);
	}

	// A restarted server has no subscriptions, and may have another tree under the same revision.
	sendHeartbeat {
		if(missedHeartbeats > 0) { this.markDisconnected };
		if(process.isBooting) { missedHeartbeats = min(missedHeartbeats, 1) };
		if(missedHeartbeats == maxMissedHeartbeats) {
			this.postMessage("no reply from %:%. Start the server with PlaneTreeRT.boot or `planetree serve`."
				.format(addr.ip, addr.port))
		};
		missedHeartbeats = missedHeartbeats + 1;
		this.pollServer;
	}

	pollServer {
		pollCallbacks.do(_.value);
		this.sendRequest(\subscribe);
		if(isStatusStale or: { revision.isNil }) { this.sendRequest(\status) };
	}

	// The first example creates the model, and `subscribe` fails until then.
	invalidateStatus {
		if(revision.isNil and: { isStatusStale.not }) { this.pollServer };
		isStatusStale = true;
	}

	markResponsive {
		if(missedHeartbeats > maxMissedHeartbeats) { this.postMessage("connected to the server.") };
		missedHeartbeats = 0;
	}

	updateRevision { |newRevision|
		this.markResponsive;
		if(newRevision != revision) {
			revision = newRevision;
			onNewRevision.value;
		}
	}

	handleError { |address, text|
		if(address.beginsWith(addressPrefix).not) { ^this };
		this.markResponsive;
		switch(address.drop(addressPrefix.size).asSymbol,
			\status, { revision = nil; isStatusStale = false }, // the model does not exist yet
			\subscribe, { isStatusStale = true; if(revision.notNil) { this.postOnce(\subscribe, text) } },
			{ this.postOnce(address.asSymbol, text) }
		)
	}

	free {
		if(revision.notNil) { this.sendRequest(\unsubscribe) };
		revision = nil;
		heartbeat.stop;
		process.removeDependant(this);
		responders.do(_.free);
	}
}
