// Play a note for each hit at the audio input. In a terminal:
//     planetree train kit/ -o kit.ptree       (kit/kick/, kit/snare/, ... contain recordings)
//     planetree serve kit.ptree --audio default
// Wear headphones, or the notes will be detected as hits too.

(
s.waitForBoot {
	SynthDef(\note, { |out = 0, freq = 220, amp = 0.1|
		var envelope = Env.perc(0.002, 0.4).kr(Done.freeSelf);
		Out.ar(out, LPF.ar(Saw.ar(freq), freq * (1 + (6 * envelope))) * envelope * amp ! 2)
	}).add;
	s.sync;

	~notes = (kick: 36, snare: 55, hat: 74);
	p = PlaneTreeRT(\kit);
	p.onHit = { |path, label, confidence, loudness, velocity, number, age|
		// A sound unlike the training examples has low confidence and is ignored.
		if(confidence > 0.2) {
			// `age` is the time since the onset, so each note starts exactly 0.1 seconds after its hit.
			s.makeBundle(if(age < 0.1) { 0.1 - age }, {
				Synth(\note, [freq: (~notes[label] ? 62).midicps, amp: 0.3 * velocity])
			})
		}
	}.inEnvir;
};
)

( p.free )
