package sdk

// StateGet returns what this plugin keeps under a key for this call's user, or nil.
func StateGet(key string) ([]byte, error) { return stateGet(key) }

// StateSet keeps a value for later calls by the same user. It takes effect at
// once, and stays if the call then fails. An empty value removes the key.
func StateSet(key string, value []byte) error { return stateSet(key, value) }

// StateKeys returns the keys that start with a prefix, sorted.
func StateKeys(prefix string) ([]string, error) {
	list, err := stateKeys(prefix)
	if err != nil {
		return nil, err
	}
	var keys []string
	err = decode(list, &keys)
	return keys, err
}
