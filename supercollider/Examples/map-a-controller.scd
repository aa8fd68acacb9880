// Map the mouse to a pitch and a filter by example. Evaluate the blocks in order.

(
~controller = ~controller ? { [MouseX.kr, MouseY.kr] }; // or any other control signals
p = PlaneTreeRT(\filter);
PlaneTreeRT.boot("~/planetree-examples");
s.waitForBoot {
	x = {
		var freq, cutoff;
		#freq, cutoff = p.valuesKr(~controller.value, 2, initialValues: [110, 400]).lag(0.05);
		RLPF.ar(Saw.ar(freq), cutoff, 0.2) * 0.1 ! 2
	}.play;
};
)

( p.recordValues([110, 400]) ) // hold the mouse where this sound belongs, for a second
( p.stop )
( p.recordValues([330, 5000]) ) // and somewhere else
( p.stop )
( p.train ) // now move between the two. Add more takes, and train again, at any time.

( x.free )
