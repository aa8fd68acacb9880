// A tree given as a literal, with no Python server. Evaluate the blocks in order.

(
// Each frame is a node: two offsets, two normals, left leaf flag, right leaf flag.
~quadrants = [
	[0.5, 0.0, 1, 0, 0, 0], // node 1: is x above 0.5?
	[0.0, 0.5, 0, 1, 1, 1], // node 2, for x above 0.5: is y above 0.5?
	[0.0, 0.5, 0, 1, 1, 1], // node 3, for all other x: the same test
];
[[0.9, 0.9], [0.9, 0.1], [0.1, 0.9], [0.1, 0.1]].collect(PlaneTreeRT.classify(_, ~quadrants)).postln;
)

(
// The same tree inside scsynth, which requires sc3-plugins. A random point selects the pitch.
s.waitForBoot {
	~treebuf = Buffer.loadCollection(s, ~quadrants.flat, 6);
	x = {
		var path = PlaneTreeRT.kr(~treebuf, LFNoise1.kr([2, 3]).range(0, 1));
		SinOsc.ar(path.max(4) * 110, 0, 0.1) ! 2
	}.play;
};
)

(
x.free;
~treebuf.free;
)
