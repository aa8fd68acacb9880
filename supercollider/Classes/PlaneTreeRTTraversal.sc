// Tree traversal in sclang, with the UGen's float32 arithmetic.
PlaneTreeRTTraversal {
	const smallestNormal = 1.1754943508222875e-38; // scsynth flushes smaller float32 values to zero
	const roundingFactor = 2.4e-7; // twice the float32 machine epsilon
	const maxSafeProduct = 1e30; // larger products could overflow a float32 sum

	// A Signal stores float32, and each operation on it is one primitive call for all dimensions.
	*classify { |point, treedata|
		var values = point.asArray, dimensions = values.size, frameSize = 2 * dimensions + 2;
		var indices = Array.series(frameSize), frame = Signal.newClear(frameSize);
		var x, node, products, sum, peak, side, path = 1;
		// Multiplied by the largest product, this bounds the error of any summation order.
		var errorBound = dimensions * dimensions * roundingFactor;
		if(dimensions == 0) { Error("PlaneTreeRT.classify: point is empty.").throw };
		x = Signal.newClear(dimensions).putEach(indices.copyRange(0, dimensions - 1), values);
		while {
			node = treedata[path - 1];
			if(node.size != frameSize) { this.throwInvalidNode(node, path, dimensions) };
			frame.putEach(indices, node.asArray);
			products = x - frame * frame.copyRange(dimensions, frameSize - 3);
			sum = products.integral;
			peak = products.peak;
			if((sum.abs > (peak * errorBound) and: { peak < maxSafeProduct }).not) {
				sum = this.sumInOrder(products)
			};
			side = if(sum > 0) { 0 } { 1 };
			path = 2 * path + side;
			frame[frameSize - 2 + side].abs < smallestNormal
		};
		^path
	}

	*sumInOrder { |products|
		var sum = FloatArray[0];
		products.do { |product| sum[0] = sum[0] + product };
		^sum[0]
	}

	*throwInvalidNode { |node, path, dimensions|
		Error("PlaneTreeRT.classify: " ++ if(node.isNil) {
			"node % is reachable but missing from treedata. Add its frame, or mark the branch as a leaf."
			.format(path)
		} {
			"node % has % values; expected % for a point of % dimensions."
			.format(path, node.size, 2 * dimensions + 2, dimensions)
		}).throw
	}

	*computeDistance { |a, b|
		var edgeCount = 0;
		#a, b = [a, b].asInteger; // a UGen outputs paths as Floats
		if(min(a, b) < 1) {
			Error("PlaneTreeRT.treedist: paths must be at least 1; got % and %.".format(a, b)).throw
		};
		while { a != b } {
			if(a > b) { a = a >> 1 } { b = b >> 1 };
			edgeCount = edgeCount + 1;
		};
		^edgeCount
	}
}
