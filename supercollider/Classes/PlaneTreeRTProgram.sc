// Locates and launches the `planetree` executable. A program is a path, a name on the PATH, or an
// Array of one of those and its first arguments.
PlaneTreeRTProgram {
	// Returns the program that ran `planetree install-sc` if it still exists, otherwise "planetree".
	*getDefault {
		var path = this.filenameSymbol.asString.dirname.dirname +/+ ".program.json";
		var words = if(File.exists(path)) { path.parseYAMLFile };
		if(words.isNil or: { File.exists(words.first).not }) { ^"planetree" };
		^if(words.size == 1) { words.first } { words }
	}

	// Returns the process id, or nil if `program` is not found. The arguments are passed literally.
	*launch { |program, arguments, onExit|
		var words = if(program.isString) { [program] } { program.asArray };
		var path = this.findExecutable(words.first.asString) ?? { ^nil };
		words = ([path] ++ words.drop(1) ++ arguments).collect(_.asString);
		^(if(this.isWindows) { this.formatWindowsCommand(words) } { words }).unixCmd(onExit)
	}

	*findExecutable { |name|
		var paths = if(name.basename != name) { [name.standardizePath] } {
			("PATH".getenv ? "").split(if(this.isWindows) { $; } { $: }).collect(_ +/+ name)
		};
		if(this.isWindows) { paths = paths.collect(_ ++ ".exe") ++ paths };
		^paths.detect { |path| File.exists(path) and: { File.type(path) != \directory } }
	}

	// Returns a command line for `cmd /c`, which String:unixCmd uses in every version; Array:unixCmd
	// uses it only before 3.14. Without the @, cmd would remove the first and the last quote.
	*formatWindowsCommand { |words|
		var arguments = words.drop(1).collect { |word| this.escapeForCmd(this.quoteForWindows(word)) };
		^(["@" ++ words.first.quote] ++ arguments).join(" ")
	}

	// The C runtime treats backslashes as escapes only before a quote.
	*quoteForWindows { |word|
		var result = "", backslashes = "";
		word.do { |char|
			if(char == $") { result = result ++ backslashes ++ "\\" };
			backslashes = if(char == $\\) { backslashes ++ char } { "" };
			result = result ++ char;
		};
		^(result ++ backslashes).quote
	}

	*escapeForCmd { |text|
		^text.as(Array).collect { |char| if("()%!^\"<>&|".includes(char)) { "^" ++ char } { char } }.join
	}

	// On Windows, pidRunning returns its receiver for an exited process that still has a handle.
	*isRunning { |pid| ^pid.notNil and: { pid.pidRunning == true } }

	*isWindows { ^thisProcess.platform.name == \windows }
}
