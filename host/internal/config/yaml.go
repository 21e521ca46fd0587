package config

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

var jsonNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$`)

type kind int

const (
	null kind = iota
	text
	// literal is an unquoted number or boolean.
	literal
	list
	mapping
)

// A node is a YAML value with aliases and merges resolved. A scalar keeps its
// text as written, so that "version: 1.10" stays 1.10.
type node struct {
	// key is the node's name or index in its parent, and place is that key's.
	key      string
	place    Place
	kind     kind
	text     string
	children []*node
}

type yamlReader struct {
	file    string
	anchors map[string]ast.Node
	// nodes and bytes count what has been read.
	nodes, bytes int
}

func parseYAML(file string, content []byte) (*node, error) {
	r := &yamlReader{file: file, anchors: map[string]ast.Node{}}
	tokens := lexer.Tokenize(string(content))
	if err := r.checkBounds(tokens); err != nil {
		return nil, err
	}
	parsed, err := parser.Parse(tokens, 0)
	if syntax, ok := errors.AsType[yaml.Error](err); ok {
		advice := "check the indentation (spaces, not tabs), and quote text that has : # { [ or *"
		if strings.Contains(syntax.GetMessage(), "already defined") {
			advice = "merge the two, or remove one"
		}
		return nil, r.place(syntax.GetToken()).Errorf("%s; %s", syntax.GetMessage(), advice)
	} else if err != nil {
		return nil, Place{File: file}.Errorf("%v", err)
	}
	var body ast.Node
	for _, document := range parsed.Docs {
		if _, isDirective := document.Body.(*ast.DirectiveNode); isDirective || document.Body == nil {
			continue
		}
		if body != nil {
			return nil, r.place(document.Body.GetToken()).Errorf("this starts a second document; remove the --- above it")
		}
		body = document.Body
	}
	return r.read("", Place{File: file, Line: 1, Column: 1}, body, 0)
}

func (r *yamlReader) place(t *token.Token) Place {
	if t == nil {
		return Place{File: r.file}
	}
	return Place{File: r.file, Line: t.Position.Line, Column: t.Position.Column}
}

func (r *yamlReader) read(key string, at Place, source ast.Node, depth int) (*node, error) {
	if r.nodes++; r.nodes > maxNodes || r.bytes > maxExpandedBytes || depth > maxDepth {
		return nil, at.Errorf("with its aliases expanded, the file has over %d values, %d bytes or %d levels", maxNodes, maxExpandedBytes, maxDepth)
	}
	n := &node{key: key, place: at}
	defer func() { r.bytes += len(n.key) + len(n.text) }()
	n.place.node = n
	switch source := source.(type) {
	case nil, *ast.NullNode:
	case *ast.AnchorNode:
		r.anchors[source.Name.GetToken().Value] = source.Value
		return r.read(key, at, source.Value, depth)
	case *ast.AliasNode:
		name := source.Value.GetToken().Value
		target, ok := r.anchors[name]
		if !ok {
			return nil, at.Errorf("*%s refers to no anchor above it; quote the text if it is not an alias", name)
		}
		return r.read(key, at, target, depth+1)
	case *ast.StringNode:
		n.kind, n.text = text, source.Value
		// The parser takes 1e3, and integers past 64 bits, for text.
		if source.Token.Type == token.StringType && jsonNumber.MatchString(n.text) {
			n.kind = literal
		}
	case *ast.LiteralNode:
		n.kind, n.text = text, source.Value.Value
	case *ast.SequenceNode:
		n.kind = list
		for i, item := range source.Values {
			child, err := r.read(strconv.Itoa(i), r.start(item), item, depth+1)
			if err != nil {
				return nil, err
			}
			n.children = append(n.children, child)
		}
	case *ast.MappingNode:
		n.kind = mapping
		return n, r.readMapping(n, source.Values, depth)
	case *ast.TagNode:
		return nil, at.Errorf("the tag %s is not supported; remove it, or quote the text", source.Start.Value)
	default:
		n.kind, n.text = literal, source.GetToken().Value
	}
	return n, nil
}

// start is where a value begins. The parser places a mapping at its first colon.
func (r *yamlReader) start(value ast.Node) Place {
	if m, ok := value.(*ast.MappingNode); ok && len(m.Values) > 0 {
		return r.place(m.Values[0].Key.GetToken())
	}
	return r.place(value.GetToken())
}

func (r *yamlReader) readMapping(n *node, entries []*ast.MappingValueNode, depth int) error {
	var merged []*node
	taken := map[string]bool{}
	for _, entry := range entries {
		key := entry.Key.GetToken()
		child, err := r.read(key.Value, r.place(key), entry.Value, depth+1)
		switch {
		case err != nil:
			return err
		case !entry.Key.IsMergeKey() && taken[child.key]:
			return child.place.Errorf("%q is given twice; remove one", child.key)
		case !entry.Key.IsMergeKey():
			n.children, taken[child.key] = append(n.children, child), true
		case child.kind == list:
			merged = append(merged, child.children...)
		default:
			merged = append(merged, child)
		}
	}
	if i := slices.IndexFunc(merged, func(source *node) bool { return source.kind != mapping }); i >= 0 {
		return merged[i].place.Errorf("<< takes a mapping or a list of them")
	}
	for _, source := range merged {
		for _, child := range source.children {
			if !taken[child.key] {
				n.children, taken[child.key] = append(n.children, child), true
			}
		}
	}
	return nil
}
