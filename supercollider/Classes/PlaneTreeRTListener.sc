// Writes a Synth's signal to a ring buffer in scsynth, from which the server reads a model's audio.
// The buffer holds [key, start position, write position], then the samples. The reader is
// planetree_rt/audio/scsynth_source.py, which has the same constants.
PlaneTreeRTListener {
	const headerLength = 3;
	const ringLength = 262144;
	const positionModulus = 8388608;
	var connection, <isListening = false, server, bufnum, key, missingBufferAddress;

	*new { |connection| ^super.newCopyArgs(connection).init }

	init {
		key = connection.name.hash % positionModulus + 1;
		missingBufferAddress = connection.makeAddress("synth/missing-ring");
		connection.addResponder(missingBufferAddress, { this.allocateBuffer });
		connection.onReply(\done, { |command| if(command == \listen) { isListening = server.notNil } });
		connection.onDisconnect { isListening = false };
		connection.onPoll { if(isListening.not) { this.requestListening } };
	}

	start { |targetServer|
		if(server === targetServer) { ^this };
		if(targetServer.isLocal.not or: { targetServer.options.protocol != \udp }) {
			Error("PlaneTreeRT: listen requires an scsynth on this machine that uses UDP; got %."
				.format(targetServer.addr)).throw
		};
		this.stop;
		server = targetServer;
		bufnum = PlaneTreeRTBufnums.reserve(server, connection.name, \ring);
		ServerBoot.add(this, server);
		this.doOnServerBoot;
	}

	// The sample rate may have changed.
	doOnServerBoot {
		isListening = false;
		this.allocateBuffer;
		this.requestListening;
	}

	allocateBuffer {
		if(this.isScsynthRunning and: { PlaneTreeRTBufnums.checkAvailable(server, bufnum, connection) }) {
			server.sendMsg('/b_alloc', bufnum, headerLength + ringLength, 1)
		}
	}

	isScsynthRunning { ^server.notNil and: { server.serverRunning } }

	requestListening {
		if(this.isScsynthRunning and: { server.sampleRate.notNil }) {
			connection.sendRequest(\listen, server.addr.port, bufnum, key, server.sampleRate.round.asInteger)
		}
	}

	ar { |signal|
		var isAllocated, positions, position, shouldClaim, startPosition, isWriter, activeBufnum, offsets;
		signal = this.convertSignal(signal);
		this.start(server ? Server.default);
		isAllocated = BinaryOpUGen('==', BufSamples.kr(bufnum), headerLength + ringLength);
		SendReply.kr(Impulse.kr(1, 0.5) * (1 - isAllocated), missingBufferAddress);
		// Read at audio rate, because a control-rate operand would be interpolated.
		positions = Index.ar(bufnum, DC.ar(2));
		position = A2K.kr(positions);
		// One Synth writes at a time: the newest, or any other once the position stops advancing.
		// Its start position identifies it, and tells the reader where the signal is discontinuous.
		shouldClaim = Impulse.kr(0) + BinaryOpUGen('==', position, Delay1.kr(position)) > 0;
		startPosition = Gate.kr(position + 1 * isAllocated, shouldClaim) - 1;
		isWriter = max(shouldClaim, BinaryOpUGen('==', Index.kr(bufnum, 1), startPosition)) * isAllocated;
		activeBufnum = Select.kr(isWriter, [LocalBuf(headerLength), bufnum]);
		offsets = Phasor.ar(0, 1, 0, BlockSize.ir);
		BufWr.ar(signal, activeBufnum, positions + offsets % ringLength + headerLength, 0);
		[DC.kr(key), startPosition, position + BlockSize.ir % positionModulus].do { |value, index|
			BufWr.kr(value, activeBufnum, index)
		};
		^0.0 // as Out returns, so that Function:play adds no output
	}

	// Returns the mean of the channels.
	convertSignal { |signal|
		var channels = signal.asArray.flat;
		if(channels.isEmpty or: { channels.any { |channel| channel.rate != \audio } }) {
			Error("PlaneTreeRT: listen requires an audio-rate signal inside a Synth; got %."
				.format(signal)).throw
		};
		^channels.sum * channels.size.reciprocal // scsynth's division is approximate
	}

	// Does not free the scsynth buffer, which running Synths may still write.
	stop {
		if(server.notNil) {
			ServerBoot.remove(this, server);
			connection.sendRequest(\unlisten);
		};
		server = nil;
		isListening = false;
	}
}
