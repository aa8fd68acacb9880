// The `planetree serve` process at one address: starts it or attaches to it, and stops it.
PlaneTreeRTServer {
	const pollSeconds = 0.05;
	const attachSeconds = 0.3; // a running server answers a ping within this time
	const retrySeconds = 3; // after a failed launch: another server may be starting on the port
	const quitTimeoutSeconds = 15;
	classvar instances;
	var <addr, <state = \stopped; // or \booting, \running, \quitting
	var showPath, options, queuedMessages, poller, pollCount;
	var launchedPID, hasLaunched = false, serverPID, isOwned = false, afterTransition;

	*initClass { instances = Dictionary.new }

	*at { |addr|
		var key = [addr.ip, addr.port];
		^instances[key] ?? { instances[key] = super.newCopyArgs(addr).init; instances[key] }
	}

	init {
		this.onReply('/planetree/pong', { |...fields| this.handlePong(*fields) });
		this.onReply('/planetree/page', { |url| this.handlePage(url.asString) });
		this.onReply('/planetree/error', { |address, text| this.handleError(address, text) });
		// A SkipJack, so that Cmd-period does not interrupt a transition.
		poller = SkipJack({ this.pollProcess }, pollSeconds, { this.isInTransition.not }, "PlaneTreeRTServer",
			autostart: false);
		ShutDown.add { this.stopBeforeShutdown };
	}

	onReply { |address, callback|
		OSCFunc({ |message| callback.valueArray(message.drop(1)) }, address, addr).permanent_(true)
	}

	isInTransition { ^state == \booting or: { state == \quitting } }

	isLaunching { ^state == \booting and: { launchedPID.notNil } and: { serverPID.isNil } }

	isBooting { ^state == \booting or: { afterTransition == \boot } }

	// Without `path`, the previous call's show and options are used.
	boot { |path, extraOptions|
		if(path.notNil or: { extraOptions.notNil }) {
			showPath = path !? { path.asString.standardizePath.absolutePath };
			options = if(extraOptions.isString) { [extraOptions] } { extraOptions.asArray };
		};
		switch(state,
			\booting, { afterTransition = nil },
			\quitting, { afterTransition = \boot },
			{ hasLaunched = false; this.setState(\booting); this.pollProcess }
		)
	}

	waitForBoot { |onComplete, onFailure|
		this.boot;
		fork({
			while { this.isBooting } { pollSeconds.wait };
			if(state == \running) { onComplete.value } { onFailure.value }
		}, AppClock)
	}

	quit {
		switch(state,
			\booting, { afterTransition = \quit }, // the queued commands are delivered first
			\quitting, { afterTransition = nil },
			{ this.setState(\quitting); this.pollProcess }
		)
	}

	openPage {
		if(this.isBooting.not) { this.boot };
		this.sendMessage(['/planetree/open-page'])
	}

	sendMessage { |message|
		if(this.isBooting) { queuedMessages = queuedMessages.add(message) } { addr.sendMsg(*message) }
	}

	setState { |newState|
		state = newState;
		pollCount = 0;
		if(this.isInTransition and: { thisThread !== poller.task }) { poller.start };
	}

	finishTransition { |newState|
		var nextMethod = afterTransition;
		afterTransition = nil;
		this.setState(newState);
		nextMethod !? { this.perform(nextMethod) };
	}

	pollProcess {
		var seconds = pollCount * pollSeconds; // excludes time during which sclang was blocked
		pollCount = pollCount + 1;
		switch(state,
			\booting, {
				addr.sendMsg('/planetree/ping', thisProcess.pid);
				case { launchedPID.notNil } { }
				{ hasLaunched } {
					if(seconds > retrySeconds) { this.failBoot("the server did not start; see above.") }
				}
				{ seconds > attachSeconds } { this.launchProcess }
			},
			\quitting, {
				addr.sendMsg('/planetree/quit');
				if(seconds > if(this.isProcessRunning) { quitTimeoutSeconds } { attachSeconds }) {
					serverPID = nil;
					this.finishTransition(\stopped)
				}
			}
		)
	}

	isProcessRunning { ^[launchedPID, serverPID].any(PlaneTreeRTProgram.isRunning(_)) }

	launchProcess {
		var arguments = ["serve", "--parent-pid", thisProcess.pid, "--port", addr.port]
			++ (showPath !? { [showPath] }) ++ options;
		if(addr.isLocal.not) { ^this.failBoot("no reply from the remote host %.".format(addr.ip)) };
		hasLaunched = true;
		serverPID = nil;
		launchedPID = PlaneTreeRTProgram.launch(PlaneTreeRT.program, arguments, { |status, pid|
			if(pid == launchedPID) { this.handleExit(status) }
		});
		if(launchedPID.isNil) {
			^this.failBoot("the program % was not found. Install planetree-rt and run `planetree install-sc`, "
				"or set PlaneTreeRT.program to its path.".format(PlaneTreeRT.program.asCompileString))
		};
		this.postMessage("booting the server on port %.".format(addr.port));
	}

	failBoot { |cause|
		this.postMessage(cause);
		queuedMessages !? {
			this.postMessage("% queued commands were discarded.".format(queuedMessages.size))
		};
		queuedMessages = afterTransition = nil;
		this.setState(\stopped);
	}

	handlePong { |pid, parentPID, runningShowPath|
		var isNewProcess = pid != serverPID;
		if(state != \booting) { ^this };
		isOwned = parentPID == thisProcess.pid;
		if(isNewProcess and: { isOwned.not }) {
			this.postMessage("attached to the server on port %.".format(addr.port))
		};
		serverPID = if(pid > 0) { pid }; // 0 from another machine
		if(hasLaunched.not or: { isOwned.not }) { this.checkShow(runningShowPath.asString) };
		state = \running;
		if(isNewProcess) { this.changed }; // clients subscribe and listen before the queued commands
		queuedMessages.do { |message| addr.sendMsg(*message) };
		queuedMessages = nil;
		this.finishTransition(\running);
	}

	checkShow { |runningShowPath|
		var resolve = { |path| (File.realpath(path) ? path).withoutTrailingSlash };
		if(showPath.isNil or: { File.type(showPath) == \regular }) { ^this };
		if(resolve.(showPath) != resolve.(runningShowPath)) {
			this.postMessage("the running server has the show %, not %. To switch, call PlaneTreeRT.quit first."
				.format(runningShowPath.quote, showPath.quote))
		}
	}

	handleExit { |status|
		launchedPID = nil;
		if(state == \booting) { ^this.setState(\booting) }; // restarts the timer, for retrySeconds
		if(isOwned) {
			this.postMessage("the server has stopped" ++ if(status == 0) { "." } {
				" with status %.".format(status)
			});
			if(state == \running) { this.setState(\stopped) }
		}
	}

	handleError { |address, text|
		if(address == '/planetree/ping' and: { state == \booting }) {
			this.failBoot("the server on port % is an older version. Stop it first.".format(addr.port))
		};
		if(#['/planetree/open-page', '/planetree/quit'].includes(address)) { this.postMessage(text) }
	}

	handlePage { |url|
		// Any local process can send this reply, and openOS would also run a file.
		if("^http://[0-9.]+:[0-9]+/([?]token=[-_A-Za-z0-9]+)?$".matchRegexp(url)) { url.openOS }
	}

	// Blocks, because no clock runs after a shutdown, and a startup file may boot again at once.
	stopBeforeShutdown {
		var deadline = Main.elapsedTime + quitTimeoutSeconds;
		if(launchedPID.isNil) { ^this };
		if(isOwned and: { PlaneTreeRTProgram.isRunning(serverPID) }) {
			addr.sendMsg('/planetree/quit')
		} {
			thisProcess.platform.killProcessByID(launchedPID) // still starting, so it has nothing to save
		};
		while { PlaneTreeRTProgram.isRunning(launchedPID) and: { Main.elapsedTime < deadline } };
	}

	postMessage { |text| ("PlaneTreeRT:" + text).postln }
}
