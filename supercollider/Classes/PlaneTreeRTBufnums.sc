// Buffer numbers that stay valid across scsynth reboots. SynthDefs store them, but a reboot restarts
// allocation from the lowest. They therefore count down from the highest number, which
// Buffer.freeAll does not free either.
PlaneTreeRTBufnums {
	classvar owners = #[];

	*reserve { |server, modelName, purpose|
		var allocator = server.bufferAllocator, owner = [modelName, purpose];
		if(owners.includesEqual(owner).not) { owners = owners ++ [owner] };
		^allocator.addrOffset + allocator.size - 1 - owners.indexOfEqual(owner)
	}

	// Returns whether the user's buffers are all below `bufnum`, and posts a warning otherwise.
	*checkAvailable { |server, bufnum, connection|
		if(server.bufferAllocator.top <= bufnum) { ^true };
		connection.postOnce(\buffers,
			"no buffer number is free. Increase s.options.numBuffers and recompile.");
		^false
	}
}
