package config

import (
	"bytes"
	"encoding/json/jsontext"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// These change a person's file as they would, and leave the rest of its text alone.
// An edit stands only if the file then reads as it was meant to.

// End is the last step of a path to the end of a list.
const End = "-"

// Insert adds a value at a path that does not exist yet.
func Insert(file string, content []byte, path []string, value jsontext.Value) ([]byte, error) {
	root, err := parseYAML(file, content)
	if err != nil {
		return nil, err
	}
	parent, rest := root, path
	for len(rest) > 1 && parent.child(rest[0]) != nil {
		parent, rest = parent.child(rest[0]), rest[1:]
	}
	wrapped := value
	for _, step := range slices.Backward(rest) {
		if key, _ := jsontext.AppendQuote(nil, step); step == End {
			wrapped = fmt.Appendf(nil, "[%s]", wrapped)
		} else {
			wrapped = fmt.Appendf(nil, "{%s: %s}", key, wrapped)
		}
	}
	added, err := parseYAML(file, wrapped)
	if err != nil {
		return nil, err
	}
	lines := slices.Collect(strings.Lines(string(content)))
	if n := len(lines) - 1; n >= 0 {
		lines[n] = strings.TrimSuffix(lines[n], "\n") + "\n"
	}
	first, last, indent := 0, len(lines), ""
	if parent != root {
		first, last, indent = extent(lines, parent)
	}
	block := appendYAML(nil, jsontext.NewDecoder(bytes.NewReader(wrapped)), indent, "\n"+indent)
	edits := []string{strings.Join(slices.Concat(lines[:last], []string{string(block) + "\n"}, lines[last:]), "")}
	// In brackets, it goes before one that closes. The parser does not say which.
	const mostTried = 100
	text, entry := strings.Join(lines, ""), string(wrapped[1:len(wrapped)-1])
	for at := len(strings.Join(lines[:first], "")); at < len(text) && len(edits) < mostTried; at++ {
		if text[at] == wrapped[len(wrapped)-1] {
			edits = append(edits, text[:at]+entry+text[at:], text[:at]+", "+entry+text[at:])
		}
	}

	if added.kind == list {
		added.children[0].key = strconv.Itoa(len(parent.children))
	}
	if parent.kind == null || parent.kind == added.kind {
		parent.kind, parent.children = added.kind, append(parent.children, added.children...)
		if edited := firstThatReads(file, root, edits); edited != nil {
			return edited, nil
		}
	}
	return nil, parent.place.Errorf("%s cannot be added to what is written here; add it by hand: %s", strings.TrimSuffix(strings.Join(path, "."), "."+End), value)
}

// CommentOut turns a key of a top-level mapping into comments, if it is there.
func CommentOut(file string, content []byte, mapping, key string) ([]byte, error) {
	root, err := parseYAML(file, content)
	parent := root.child(mapping)
	if err != nil || parent.child(key) == nil {
		return content, err
	}
	lines, entry := slices.Collect(strings.Lines(string(content))), parent.child(key)
	first, last, _ := extent(lines, entry)
	for i := first; i < last; i++ {
		lines[i] = "# " + lines[i]
	}
	if parent.children = slices.DeleteFunc(parent.children, func(n *node) bool { return n == entry }); len(parent.children) == 0 {
		parent.kind = null
	}
	if edited := firstThatReads(file, root, []string{strings.Join(lines, "")}); edited != nil {
		return edited, nil
	}
	return nil, entry.place.Errorf("the settings of %s share their lines or an anchor with others; remove them by hand", key)
}

// extent returns the lines of a key with its value, and how the value's own entries are indented.
func extent(lines []string, n *node) (first, last int, indent string) {
	first, depth := min(n.place.Line, len(lines))-1, n.place.Column-1
	last = first + 1
	for i := last; i < len(lines); i++ {
		words := strings.TrimLeft(lines[i], " ")
		if strings.TrimSpace(words) == "" || words[0] == '#' {
			continue
		}
		margin := len(lines[i]) - len(words)
		if margin < depth || margin == depth && words[0] != '-' {
			break
		}
		if last == first+1 {
			indent = lines[i][:margin]
		}
		last = i + 1
	}
	if last == first+1 {
		indent = strings.Repeat(" ", depth+2)
	}
	return first, last, indent
}

func firstThatReads(file string, meant *node, edits []string) []byte {
	for _, edit := range edits {
		if got, err := parseYAML(file, []byte(edit)); err == nil && got.content() == meant.content() {
			return []byte(edit)
		}
	}
	return nil
}
