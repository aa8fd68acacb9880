// Ring a bell for each mouse gesture. Evaluate the blocks in order.

(
~controller = ~controller ? { [MouseX.kr, MouseY.kr] }; // or any other control signals
p = PlaneTreeRT(\baton);
p.onGesture = { |path, label, confidence| [label, confidence.round(0.01)].postln };
PlaneTreeRT.boot("~/planetree-examples");
s.waitForBoot {
	x = {
		var trigger, number;
		#trigger, number = p.gestureKr(~controller.value);
		SinOsc.ar(330 * max(number, 1)) * Env.perc(0.002, 1, 0.2).kr(gate: trigger) ! 2
	}.play;
};
)

// Record each gesture three times: evaluate its line, draw it once, and stop.
( p.recordGesture(\circle) )
( p.recordGesture(\swipe) )
( p.stop )
( p.train ) // now draw either one

( x.free )
