// UGen graphs that guard the PlaneTree UGen, so that a missing or freed buffer cannot crash scsynth.
PlaneTreeRTGraph {
	const <initialPath = -1e9; // the UGen's output until its gate first opens
	const maxInputCount = 511; // the channel limit of a sound file; a much longer SendReply crashes sclang

	*buildPath { |treebuf, in, gate|
		var expectedChannels, actualChannels, isUsable;
		in = this.convertInputs(in);
		expectedChannels = 2 * in.size + 2;
		if(treebuf.isKindOf(Buffer) and: { (treebuf.numChannels ? expectedChannels) != expectedChannels }) {
			Error("PlaneTreeRT.kr: treebuf has % channels; expected % for % inputs."
				.format(treebuf.numChannels, expectedChannels, in.size)).throw
		};
		actualChannels = BufChannels.kr(treebuf);
		isUsable = this.hasDimensions(treebuf, in.size);
		Poll.kr(actualChannels * (1 - isUsable), actualChannels,
			"PlaneTreeRT.kr: expected % channels; treebuf has".format(expectedChannels));
		^this.buildTraversal(treebuf, in, gate, isUsable).first
	}

	*hasDimensions { |treebuf, dimensions|
		^BinaryOpUGen('==', BufChannels.kr(treebuf), 2 * dimensions + 2)
	}

	// Returns [path, activeBufnum]. The UGen is permanently disabled if it starts on a buffer with the
	// wrong channel count, so it reads a one-node placeholder tree while `isUsable` is 0.
	*buildTraversal { |treebuf, in, gate, isUsable|
		var placeholder = LocalBuf(1, 2 * in.size + 2).clear.set([1, 1], 2 * in.size);
		var activeBufnum = Select.kr(isUsable, [placeholder, treebuf.asUGenInput]);
		^[this.requireUGenClass.kr(activeBufnum, in, this.isOpen(gate) * isUsable), activeBufnum]
	}

	*requireUGenClass {
		^\PlaneTree.asClass ?? {
			Error("PlaneTreeRT: evaluating a tree in scsynth requires the PlaneTree UGen. Install "
				"sc3-plugins (https://supercollider.github.io/sc3-plugins) and restart SuperCollider, "
				"or use PlaneTreeRT(\\name).kr, which requires no plugin.").throw
		}
	}

	*isOpen { |gate| ^this.toControlRate(gate) > 0 }

	// Returns `in` as a flat Array of control-rate signals.
	*convertInputs { |in|
		in = in.asArray.as(Array).flat;
		if(in.size.inclusivelyBetween(1, maxInputCount).not) {
			Error("PlaneTreeRT: expected 1 to % inputs; got %.".format(maxInputCount, in.size)).throw
		};
		^in.collect(this.toControlRate(_))
	}

	*toControlRate { |signal|
		^switch(signal.rate, \audio, { A2K.kr(signal) }, \control, { signal }, { DC.kr(signal) })
	}
}
