package config

import "github.com/goccy/go-yaml/token"

// Limits on a YAML file. The last two count after aliases are expanded.
const (
	MaxYAMLBytes     = 1 << 20
	maxDepth         = 64
	maxKeys          = 5000
	maxPathBytes     = 1024
	maxNodes         = 200_000
	maxExpandedBytes = 4 * MaxYAMLBytes
)

// An openMapping is one that encloses the current token.
type openMapping struct {
	// brackets and column order mappings from the outside in. In brackets, the column means nothing.
	brackets, column int
	keys, pathBytes  int
}

// checkBounds runs before the parser, which takes time and memory quadratic in
// the depth and in a mapping's keys, and keeps each value's whole path.
func (r *yamlReader) checkBounds(tokens token.Tokens) error {
	open := []openMapping{{}}
	brackets, dashes := 0, 0
	for _, t := range tokens {
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			brackets++
		case token.SequenceEndType, token.MappingEndType:
			brackets = max(brackets-1, 0)
		}
		if dashes++; t.Type != token.SequenceEntryType || t.Prev != nil && t.Prev.Position.Line != t.Position.Line {
			dashes = 0
		}
		here := openMapping{brackets: brackets, keys: 1}
		if brackets == 0 {
			here.column = t.Position.Column
		}
		isKey := t.NextType() == token.MappingValueType
		for top := open[len(open)-1]; len(open) > 1; top = open[len(open)-1] {
			ended := top.brackets > brackets || (isKey || t.Type == token.SequenceEntryType) && top.column > here.column && brackets == 0
			sibling := isKey && top.brackets == brackets && top.column == here.column
			if !ended && !sibling {
				break
			}
			if open = open[:len(open)-1]; sibling {
				here.keys += top.keys
			}
		}
		if isKey {
			here.pathBytes = open[len(open)-1].pathBytes + len(t.Value)
			open = append(open, here)
		}
		switch {
		case max(brackets+dashes, len(open)-1) > maxDepth:
			return r.place(t).Errorf("this is nested more than %d deep", maxDepth)
		case here.keys > maxKeys:
			return r.place(t).Errorf("this mapping has more than %d keys", maxKeys)
		case here.pathBytes > maxPathBytes:
			return r.place(t).Errorf("this key and those above it are longer than %d bytes", maxPathBytes)
		}
	}
	return nil
}
