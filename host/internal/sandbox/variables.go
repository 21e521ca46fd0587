package sandbox

import "maps"

// maxVariables is what a stock Extism host allows by default.
const maxVariables = 1 << 20

// variables are Extism's vars. Here they last for one call.
type variables struct {
	values map[string]string
	size   int
}

func (v variables) clone() variables { return variables{maps.Clone(v.values), v.size} }

// set stores a value, unless there is no room. An empty one removes the variable.
func (v *variables) set(name string, value []byte) bool {
	const entryCost = 64
	if old, ok := v.values[name]; ok {
		v.size -= entryCost + len(name) + len(old)
		delete(v.values, name)
	}
	if len(value) == 0 {
		return true
	}
	cost := entryCost + len(name) + len(value)
	if cost > maxVariables-v.size {
		return false
	}
	if v.values == nil {
		v.values = map[string]string{}
	}
	v.values[name] = string(value)
	v.size += cost
	return true
}
