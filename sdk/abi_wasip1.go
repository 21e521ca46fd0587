package sdk

import (
	"encoding/binary"
)

//go:wasmimport extism:host/env alloc
func extismAlloc(length uint64) uint64

//go:wasmimport extism:host/env free
func extismFree(handle uint64)

//go:wasmimport extism:host/env length
func extismLength(handle uint64) uint64

//go:wasmimport extism:host/env load_u8
func extismLoad8(address uint64) uint32

//go:wasmimport extism:host/env load_u64
func extismLoad64(address uint64) uint64

//go:wasmimport extism:host/env store_u8
func extismStore8(address uint64, value uint32)

//go:wasmimport extism:host/env store_u64
func extismStore64(address, value uint64)

//go:wasmimport extism:host/env input_offset
func extismInputOffset() uint64

//go:wasmimport extism:host/env input_length
func extismInputLength() uint64

//go:wasmimport extism:host/env output_set
func extismOutputSet(address, length uint64)

//go:wasmimport extism:host/env error_set
func extismErrorSet(handle uint64)

//go:wasmimport extism:host/env config_get
func extismConfigGet(key uint64) uint64

//go:wasmimport extism:host/env http_request
func extismHTTPRequest(request, body uint64) uint64

//go:wasmimport extism:host/env http_status_code
func extismHTTPStatus() uint32

//go:wasmimport extism:host/env http_headers
func extismHTTPHeaders() uint64

//go:wasmimport extism:host/env log_debug
func extismLogDebug(text uint64)

//go:wasmimport extism:host/env log_info
func extismLogInfo(text uint64)

//go:wasmimport extism:host/env log_warn
func extismLogWarn(text uint64)

//go:wasmimport extism:host/env log_error
func extismLogError(text uint64)

// Log sends text to the operator's log, at a level of log/slog. A plugin's own code uses that package.
func Log(level int, text string) {
	const info, warn, failure = 0, 4, 8
	switch handle := send([]byte(text)); {
	case level < info:
		extismLogDebug(handle)
	case level < warn:
		extismLogInfo(handle)
	case level < failure:
		extismLogWarn(handle)
	default:
		extismLogError(handle)
	}
}

// send copies bytes to a new block on the host, and returns its handle.
func send(b []byte) uint64 {
	handle := extismAlloc(uint64(len(b)))
	address := handle
	for ; len(b) >= 8; b, address = b[8:], address+8 {
		extismStore64(address, binary.LittleEndian.Uint64(b))
	}
	for i, c := range b {
		extismStore8(address+uint64(i), uint32(c))
	}
	return handle
}

func load(address, length uint64) []byte {
	b := make([]byte, 0, length)
	for ; length >= 8; address, length = address+8, length-8 {
		b = binary.LittleEndian.AppendUint64(b, extismLoad64(address))
	}
	for i := range length {
		b = append(b, byte(extismLoad8(address+i)))
	}
	return b
}

// receive copies a block from the host, and frees it.
func receive(handle uint64) []byte {
	if handle == 0 {
		return nil
	}
	defer extismFree(handle)
	return load(handle, extismLength(handle))
}

func config(key string) string {
	handle := send([]byte(key))
	defer extismFree(handle)
	return string(receive(extismConfigGet(handle)))
}

func fetch(request Request) (Response, error) {
	head, err := encode(&request)
	if err != nil {
		return Response{}, err
	}
	response := Response{Body: receive(extismHTTPRequest(send(head), send(request.Body)))}
	response.Status = int(extismHTTPStatus())
	if headers := receive(extismHTTPHeaders()); len(headers) > 0 {
		if err := decode(headers, &response.Headers); err != nil {
			return Response{}, err
		}
	}
	if response.Status == 0 {
		return Response{}, parseError(response.Headers["toolgate-error"])
	}
	return response, nil
}
