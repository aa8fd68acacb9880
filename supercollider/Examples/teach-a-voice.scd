// Teach two vocal sounds while playing.
// Wear headphones, and evaluate the blocks in order.

(
p = PlaneTreeRT(\voice);
PlaneTreeRT.boot("~/planetree-examples");
s.waitForBoot {
	x = {
		var mic = SoundIn.ar;
		var isActive = Amplitude.kr(mic, 0.01, 0.2) > 0.01; // silence is not recorded or classified
		var path, number, confidence;
		#path, number, confidence = p.answerKr(MFCC.kr(FFT(LocalBuf(1024), mic), 13), isActive);
		// Classes are numbered from 1 in the order that they were first taught.
		Select.ar(number, [Silent.ar, Saw.ar(110), Pulse.ar(330)]) * (0.1 * confidence * isActive).lag ! 2
	}.play;
};
)

( p.record(\aah) ) // sustain "aah" for a second or two
( p.stop )
( p.record(\shh) )
( p.stop )
( p.train )

(
// Hold each class for at least 0.1 seconds. Low confidence gives class 0, which is silent.
p.hold(0.1);
p.minConfidence(0.3);
)

( x.free )
