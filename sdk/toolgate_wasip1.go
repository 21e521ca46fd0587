package sdk

// The linker leaves out the imports that a plugin does not use, so one that
// uses none of these still loads in any Extism host.

//go:wasmimport toolgate:host/v1 sql
func hostSQL(database, statement, params uint64) uint64

//go:wasmimport toolgate:host/v1 state_get
func hostStateGet(key uint64) uint64

//go:wasmimport toolgate:host/v1 state_set
func hostStateSet(key, value uint64)

//go:wasmimport toolgate:host/v1 state_keys
func hostStateKeys(prefix uint64) uint64

//go:wasmimport toolgate:host/v1 capability
func hostCapability() uint64

//go:wasmimport toolgate:host/v1 progress
func hostProgress(report uint64)

//go:wasmimport toolgate:host/v1 failure
func hostFailure() uint64

func answer(handle uint64) ([]byte, error) {
	if failure := receive(hostFailure()); failure != nil {
		return nil, parseError(string(failure))
	}
	return receive(handle), nil
}

func sql(database, statement string, params []byte) ([]byte, error) {
	return answer(hostSQL(send([]byte(database)), send([]byte(statement)), send(params)))
}

func stateGet(key string) ([]byte, error) { return answer(hostStateGet(send([]byte(key)))) }

func stateKeys(prefix string) ([]byte, error) { return answer(hostStateKeys(send([]byte(prefix)))) }

func stateSet(key string, value []byte) error {
	hostStateSet(send([]byte(key)), send(value))
	_, err := answer(0)
	return err
}

func capability() []byte { return receive(hostCapability()) }

func progress(report []byte) { hostProgress(send(report)) }
