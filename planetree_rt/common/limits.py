"""Size limits. docs/files.md lists them for users."""

MAX_DEPTH = 30  # a path must fit OSC's int32
MAX_UGEN_DEPTH = 23  # the UGen returns the path as a float, which holds 24 bits
MAX_UGEN_DIMENSIONS = 511  # a WAV file holds 1,024 channels
MAX_BUFFER_BYTES = 256 * 2**20
MAX_FILE_BYTES = 2**31  # any table, data set or model; recordings are streamed and have no limit
MAX_EXAMPLES = 10_000_000
MAX_LIVE_EXAMPLES = 1_000_000  # in one model that is taught while it plays
MAX_DIMENSIONS = 4096
MAX_OUTPUTS = 1024  # of a regression model; its reply must fit one UDP datagram
MAX_CLASSES = 4096
MAX_LABEL_BYTES = 255
MAX_MODELS = 64
MAX_BUNDLE_DEPTH = 8
