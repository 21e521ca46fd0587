package sandbox

import (
	"encoding/binary"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"log/slog"
)

// failureHeader tells a guest why a request has status 0. The ABI has no other
// way to report an error that the guest can handle.
const failureHeader = "toolgate-error"

// maxRequestHead bounds the URL and headers of a guest's request.
const maxRequestHead = 64 << 10

var le = binary.LittleEndian

var extismFunctions = []hostFunction{
	{"alloc", "I:I", func(in *instance, s []uint64) { s[0] = must(in.allocate(s[0])) }},
	{"free", "I:", func(in *instance, s []uint64) { in.kernel.free(s[0]) }},
	{"length", "I:I", (*instance).blockLength},
	{"length_unsafe", "I:I", (*instance).blockLength},
	{"reset", ":", func(in *instance, _ []uint64) { in.kernel = in.kernel.emptied() }},
	{"memory_bytes", ":I", func(in *instance, s []uint64) { s[0] = uint64(in.kernel.top) }},

	{"load_u8", "I:i", func(in *instance, s []uint64) { s[0] = uint64(in.shared(s[0], 1)[0]) }},
	{"load_u64", "I:I", func(in *instance, s []uint64) { s[0] = le.Uint64(in.shared(s[0], 8)) }},
	{"store_u8", "Ii:", func(in *instance, s []uint64) { in.shared(s[0], 1)[0] = byte(s[1]) }},
	{"store_u64", "II:", func(in *instance, s []uint64) { le.PutUint64(in.shared(s[0], 8), s[1]) }},

	{"input_set", "II:", func(in *instance, s []uint64) { in.kernel.inputAt, in.kernel.inputLength = s[0], s[1] }},
	{"input_offset", ":I", func(in *instance, s []uint64) { s[0] = in.kernel.inputAt }},
	{"input_length", ":I", func(in *instance, s []uint64) { s[0] = in.kernel.inputLength }},
	{"input_load_u8", "I:i", func(in *instance, s []uint64) { s[0] = uint64(in.shared(in.kernel.inputAt+s[0], 1)[0]) }},
	{"input_load_u64", "I:I", func(in *instance, s []uint64) { s[0] = le.Uint64(in.shared(in.kernel.inputAt+s[0], 8)) }},
	{"output_set", "II:", func(in *instance, s []uint64) { in.kernel.outputAt, in.kernel.outputLength = s[0], s[1] }},
	{"output_offset", ":I", func(in *instance, s []uint64) { s[0] = in.kernel.outputAt }},
	{"output_length", ":I", func(in *instance, s []uint64) { s[0] = in.kernel.outputLength }},
	{"error_set", "I:", func(in *instance, s []uint64) { in.kernel.errorHandle = s[0] }},
	{"error_get", ":I", func(in *instance, s []uint64) { s[0] = in.kernel.errorHandle }},

	{"config_get", "I:I", func(in *instance, s []uint64) {
		s[0] = in.share([]byte(in.program.Config[string(in.kernel.block(s[0]))]))
	}},
	{"var_get", "I:I", func(in *instance, s []uint64) {
		defer in.kernel.free(s[0])
		s[0] = in.share([]byte(in.variables.values[in.name(s[0])]))
	}},
	{"var_set", "II:", func(in *instance, s []uint64) {
		if !in.variables.set(in.name(s[0]), in.kernel.block(s[1])) {
			in.stop(errorf(OverLimit, "the plugin's variables are over %d bytes", maxVariables))
		}
		in.kernel.free(s[0])
		in.kernel.free(s[1])
		in.afford(0)
	}},

	{"http_request", "II:I", (*instance).httpRequest},
	{"http_status_code", ":i", func(in *instance, s []uint64) { s[0] = uint64(in.response.Status) }},
	{"http_headers", ":I", func(in *instance, s []uint64) {
		s[0] = in.share(must(json.Marshal(in.response.Headers, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))))
	}},

	{"get_log_level", ":i", func(_ *instance, s []uint64) { s[0] = 2 }}, // info
	{"log_trace", "I:", logAt(slog.LevelDebug)},
	{"log_debug", "I:", logAt(slog.LevelDebug)},
	{"log_info", "I:", logAt(slog.LevelInfo)},
	{"log_warn", "I:", logAt(slog.LevelWarn)},
	{"log_error", "I:", logAt(slog.LevelError)},
}

func (in *instance) blockLength(s []uint64) { s[0] = uint64(len(in.kernel.block(s[0]))) }

func (in *instance) shared(address, length uint64) []byte {
	return must(span(in.kernel.space.content, address, length))
}

func logAt(level slog.Level) func(*instance, []uint64) {
	return func(in *instance, s []uint64) {
		if text := in.keptOfLog(in.kernel.block(s[0])); len(text) > 0 {
			in.effects.Log(level, string(text))
		}
		in.kernel.free(s[0])
	}
}

func (in *instance) httpRequest(s []uint64) {
	// Guests free these again. Had the answer taken the place of one, they would free the answer.
	defer in.kernel.free(s[0])
	defer in.kernel.free(s[1])
	head := in.kernel.block(s[0])
	if len(head) > maxRequestHead {
		in.stop(errorf(OverLimit, "a request's URL and headers are over %d bytes", maxRequestHead))
	}
	request := Request{Body: in.kernel.block(s[1])}
	if err := json.Unmarshal(head, &request); err != nil {
		panic(fmt.Errorf("its HTTP request is malformed: %w", err))
	}
	response, err := in.effects.HTTP(in.ctx, request)
	in.resume(err)
	if in.failure = response.Failure; response.Failure != "" {
		response = Response{Headers: map[string]string{failureHeader: response.Failure}}
	}
	s[0] = in.share(response.Body)
	in.response = Response{Status: response.Status, Headers: response.Headers}
}
