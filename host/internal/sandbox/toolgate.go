package sandbox

import "log/slog"

// maxName bounds a name, a key or a path that a guest hands over.
const maxName = 4 << 10

// toolgateFunctions are toolgate:host/v1. They take and return Extism blocks, and free those that they take.
var toolgateFunctions = []hostFunction{
	{"sql", "III:I", func(in *instance, s []uint64) {
		query := Query{Database: in.takeName(s[0]), Statement: in.takeName(s[1]), Params: in.kernel.block(s[2])}
		reply, err := in.effects.Query(in.ctx, query)
		in.kernel.free(s[2])
		s[0] = in.answer(reply, err)
	}},
	{"state_get", "I:I", func(in *instance, s []uint64) { s[0] = in.state(StateGet, s[0], 0) }},
	{"state_set", "II:", func(in *instance, s []uint64) { in.state(StateSet, s[0], s[1]) }},
	{"state_keys", "I:I", func(in *instance, s []uint64) { s[0] = in.state(StateKeys, s[0], 0) }},
	{"capability", ":I", func(in *instance, s []uint64) { s[0] = in.answer(in.effects.Capability(in.ctx)) }},
	{"progress", "I:", (*instance).progress},
	{"failure", ":I", func(in *instance, s []uint64) { s[0] = in.share([]byte(in.failure)) }},
}

// hyperFunctions are those of hyper-mcp's own that need no authority.
var hyperFunctions = []hostFunction{{"notify_progress", "I:", (*instance).progress}, {"notify_logging_message", "I:", logAt(slog.LevelInfo)}}

// progress passes over a report that is too long, since the call does not depend on it.
func (in *instance) progress(s []uint64) {
	defer in.kernel.free(s[0])
	if report := in.kernel.block(s[0]); len(report) > 0 && len(report) <= MaxProgress {
		in.resume(in.effects.Progress(in.ctx, report))
	}
}

func (in *instance) state(op StateOp, key, value uint64) uint64 {
	reply, err := in.effects.State(in.ctx, StateRequest{Op: op, Key: in.takeName(key), Value: in.kernel.block(value)})
	in.kernel.free(value)
	return in.answer(reply, err)
}

func (in *instance) takeName(handle uint64) string {
	defer in.kernel.free(handle)
	return in.name(handle)
}

func (in *instance) name(handle uint64) string {
	name := in.kernel.block(handle)
	if len(name) > maxName {
		in.stop(errorf(OverLimit, "the plugin gave a name or key of over %d bytes", maxName))
	}
	return string(name)
}

func (in *instance) answer(reply Reply, err error) uint64 {
	in.resume(err)
	in.failure = reply.Failure
	return in.share(reply.Data)
}
