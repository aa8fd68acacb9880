// Keeps a model's latest tree in one scsynth buffer, which is replaced atomically between blocks.
// The buffer has one extra dimension, whose offset is a stamp that identifies the tree, and its leaf
// flags are class numbers. The server writes it in reply to `export`. sclang keeps a copy of that file,
// so that scsynth can reboot while the server is down.
PlaneTreeRTBuffer {
	var connection, <loadedRevision, server, bufnum, missingTreeAddress;
	var copyPath, copyRevision, copyDimensions, isCopyCurrent = false;

	*new { |connection| ^super.newCopyArgs(connection).init }

	init {
		missingTreeAddress = connection.makeAddress("synth/missing");
		connection.onReply(\exported, { |...fields| this.copyTree(*fields) });
		connection.onReply(\subscribed, { this.pollRevision });
		connection.addResponder(missingTreeAddress, { |message| this.handleMissingTree(message[2]) });
	}

	load { |targetServer|
		if(server !== targetServer) {
			this.detachServer;
			server = targetServer;
			bufnum = PlaneTreeRTBufnums.reserve(server, connection.name, \tree);
			ServerBoot.add(this, server);
			ShutDown.add(this);
			this.readCopy;
			this.requestTree;
		}
	}

	doOnServerBoot {
		loadedRevision = nil;
		this.readCopy;
	}

	doOnShutDown { this.deleteCopy }

	reloadTree {
		isCopyCurrent = false;
		this.requestTree;
	}

	// Runs at each heartbeat, because a busy sclang can drop the `trained` notification.
	pollRevision {
		if(server.notNil and: { connection.hasTree }) {
			connection.sendRequest(\status);
			this.requestTree;
		}
	}

	requestTree {
		if(server.notNil and: { connection.hasTree } and: { isCopyCurrent.not }) {
			connection.sendRequest(\export)
		}
	}

	copyTree { |revision, exportPath, dimensions|
		var previousPath = copyPath, path;
		if(server.isNil or: { isCopyCurrent and: { revision == copyRevision } }) { ^this };
		path = Platform.defaultTempDir +/+ "planetree-%-%-%.wav"
			.format(thisProcess.pid, Date.getDate.stamp, UniqueID.next);
		if(File.exists(exportPath.asString)) { try { File.copy(exportPath.asString, path) } };
		if(File.exists(path).not) {
			^connection.postOnce(\localKr, "cannot copy % to %. localKr requires a server on this machine."
				.format(exportPath, path))
		};
		#copyPath, copyRevision, copyDimensions, isCopyCurrent = [path, revision, dimensions, true];
		this.readCopy({ previousPath !? { File.delete(previousPath) } });
	}

	// Calls `onIdle` once scsynth has finished every earlier read.
	readCopy { |onIdle|
		var revision = copyRevision, syncID = UniqueID.next;
		if(copyPath.isNil or: { server.serverRunning.not }
			or: { PlaneTreeRTBufnums.checkAvailable(server, bufnum, connection).not }) { ^onIdle.value };
		// Not server.sync, whose Routine Cmd-period would stop.
		OSCFunc({ loadedRevision = server !? revision; onIdle.value }, '/synced', server.addr, nil, [syncID])
			.permanent_(true).oneShot;
		server.sendBundle(nil, ['/b_allocRead', bufnum, copyPath], ['/sync', syncID]);
	}

	// A Synth has no usable tree: the model is untrained, the buffer was freed, or dimensions differ.
	handleMissingTree { |inputCount|
		if(copyPath.isNil) { ^this };
		case { inputCount != copyDimensions } {
			connection.postOnce(\localKr, "localKr received % inputs; the model expects %."
				.format(inputCount, copyDimensions))
		}
		{ File.exists(copyPath) } { this.readCopy }
		{ this.reloadTree }
	}

	kr { |in, gate|
		var stamp, isUsable, path, activeBufnum, leafFlags, classNumber, inputCount;
		PlaneTreeRTGraph.requireUGenClass;
		in = PlaneTreeRTGraph.convertInputs(in);
		inputCount = in.size;
		this.load(server ? Server.default);
		stamp = Index.kr(bufnum, inputCount);
		isUsable = PlaneTreeRTGraph.hasDimensions(bufnum, inputCount + 1) * (stamp >= 1);
		SendReply.kr(Impulse.kr(1, 0.5) * (1 - isUsable), missingTreeAddress, [], inputCount);
		#path, activeBufnum = PlaneTreeRTGraph.buildTraversal(bufnum, in ++ stamp, gate, isUsable);
		leafFlags = BufRd.kr(2 * inputCount + 4, activeBufnum, max(0, (path / 2).floor - 1), 0, 1).keep(-2);
		classNumber = max(0, Select.kr(path % 2, leafFlags));
		^[path, Gate.kr(classNumber, PlaneTreeRTGraph.isOpen(gate) * isUsable)]
	}

	detachServer {
		server !? { ServerBoot.remove(this, server) };
		server = loadedRevision = nil;
	}

	deleteCopy {
		copyPath !? { File.delete(copyPath) };
		copyPath = nil;
		isCopyCurrent = false;
	}

	// Does not free the scsynth buffer, which running Synths may still read.
	free {
		this.detachServer;
		this.deleteCopy;
		ShutDown.remove(this);
	}
}
