package policy

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"

	"github.com/cedar-policy/cedar-go/types"
	typed "github.com/cedar-policy/cedar-go/x/exp/types"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/config"
)

// A fact is an entity and where it was written.
type fact struct {
	types.Entity
	file   *File
	offset int
	source jsontext.Value
}

func (f *fact) place() config.Place { return config.PlaceAt(f.file.Name, f.file.Content, f.offset) }

func parseFacts(files []File, report *config.Report) []*fact {
	var facts []*fact
	seen := map[types.EntityUID]*fact{}
	for i := range files {
		for f, err := range entitiesOf(&files[i]) {
			switch first := seen[f.UID]; {
			case err != nil:
				report.Errorf(f.place(), "%v", err)
			case first != nil:
				report.Errorf(f.place(), "%v is also at %v; merge the two", f.UID, first.place())
			case f.UID.Type == actionType:
				report.Errorf(f.place(), "actions come from the plugins; remove %v", f.UID)
			default:
				facts, seen[f.UID] = append(facts, f), f
				continue
			}
			break
		}
	}
	return facts
}

// entitiesOf reads a file one entity at a time, to know where each is.
func entitiesOf(file *File) iter.Seq2[*fact, error] {
	return func(yield func(*fact, error) bool) {
		decoder := jsontext.NewDecoder(bytes.NewBuffer(file.Content))
		opening, err := decoder.ReadToken()
		if errors.Is(err, io.EOF) {
			return
		}
		if err == nil && opening.Kind() != '[' {
			yield(&fact{file: file}, errors.New("facts are a list of entities; put [ and ] around them"))
			return
		}
		for err == nil && decoder.PeekKind() != ']' {
			var value jsontext.Value
			if value, err = decoder.ReadValue(); err == nil {
				f := &fact{file: file, offset: int(decoder.InputOffset()) - len(value)}
				f.source = file.Content[f.offset:][:len(value)]
				if !yield(f, f.parse()) {
					return
				}
			}
		}
		if err == nil {
			_, _ = decoder.ReadToken()
			if _, err = decoder.ReadToken(); errors.Is(err, io.EOF) {
				return
			}
		}
		offset, cause := decoder.InputOffset(), errors.New("text follows the list")
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			offset, cause = syntax.ByteOffset, syntax.Err
		}
		yield(&fact{file: file, offset: int(offset)}, fmt.Errorf("this is not valid JSON: %w; look for a missing or extra comma, bracket or quote", cause))
	}
}

func (f *fact) parse() error {
	var members map[string]jsontext.Value
	if json.Unmarshal(f.source, &members) == nil {
		// Cedar ignores other keys, so a misspelt "tags" would drop them unseen.
		known := []string{"uid", "attrs", "parents", "tags"}
		for key := range members {
			if !slices.Contains(known, key) {
				return fmt.Errorf("unknown key %q%s", key, config.Choices(key, known))
			}
		}
	}
	err := f.UnmarshalJSON(f.source)
	if semantic, ok := errors.AsType[*json.SemanticError](err); ok && semantic.Err != nil {
		err = semantic.Err
	}
	if err != nil {
		return fmt.Errorf(`%w; an entity is {"uid": {"type": "User", "id": "u-1"}, "attrs": {}, "parents": []}, with no null, `+
			`and a fraction is {"__extn": {"fn": "decimal", "arg": "1.5"}}`, err)
	}
	return nil
}

// adopt checks the facts of declared types against their declaration, which also
// lets them use Cedar's short forms of entities and extension values.
func (s *Set) adopt(facts []*fact, ceded []string, report *config.Report) types.EntityMap {
	entities := make(types.EntityMap, len(facts))
	for _, f := range facts {
		if _, ok := s.declared.Entities[f.UID.Type]; ok && !slices.Contains(ceded, string(f.UID.Type)) {
			if err := (*typed.Entity)(&f.Entity).UnmarshalJSONWithSchema(f.source, s.schema); err != nil {
				report.Errorf(f.place(), "%v does not fit its type in the .cedarschema: %v", f.UID, err)
				break
			}
		}
		entities[f.UID] = f.Entity
	}
	return entities
}

// ParseFact reads one entity of a test, which may leave out attrs and parents.
// It must fit the schema, as the rules count on that.
func (s *Set) ParseFact(source []byte) (types.Entity, error) {
	members := map[string]jsontext.Value{"attrs": []byte("{}"), "parents": []byte("[]")}
	if source[0] == '{' && json.Unmarshal(source, &members) == nil {
		source, _ = json.Marshal(members) // They are JSON.
	}
	f := &fact{source: source}
	if err := f.parse(); err != nil {
		return f.Entity, err
	}
	if err := (*typed.Entity)(&f.Entity).UnmarshalJSONWithSchema(source, s.schema); err != nil {
		return f.Entity, fmt.Errorf(`%v does not fit "toolgate policy schema": %w; to allow it, declare its type in a .cedarschema`, f.UID, err)
	} else if f.UID.Type == actionType {
		return f.Entity, fmt.Errorf("actions come from the plugins; remove %v", f.UID)
	}
	return f.Entity, nil
}

// Layered returns facts in which upper stands in for lower.
func Layered(upper, lower types.EntityGetter) types.EntityGetter { return layered{upper, lower} }

type layered struct{ upper, lower types.EntityGetter }

func (l layered) Get(uid types.EntityUID) (types.Entity, bool) {
	if entity, known := l.upper.Get(uid); known {
		return entity, true
	}
	return l.lower.Get(uid)
}

// referenced yields the entities that a value refers to.
func referenced(value types.Value) iter.Seq[types.EntityUID] {
	return func(yield func(types.EntityUID) bool) {
		var parts iter.Seq[types.Value]
		switch value := value.(type) {
		case types.EntityUID:
			yield(value)
			return
		case types.Set:
			parts = value.All()
		case types.Record:
			parts = value.Values()
		default:
			return
		}
		for part := range parts {
			for uid := range referenced(part) {
				if !yield(uid) {
					return
				}
			}
		}
	}
}

// neighbours returns an entity's parents, and all that its attributes and tags refer to.
func neighbours(entity types.Entity) []types.EntityUID {
	return slices.AppendSeq(slices.AppendSeq(entity.Parents.Slice(), referenced(entity.Attributes)), referenced(entity.Tags))
}

// Roots returns the entities from which all that a tool's rules can see is reached.
func (s *Set) Roots(caller api.Caller, tool string, resources []types.EntityUID) []types.EntityUID {
	roots := append([]types.EntityUID{User(caller.User), agent(caller.Agent)}, resources...)
	if hasClaims(caller) {
		roots = append(roots, neighbours(s.claimed(caller))...)
	}
	g := s.tools[tool]
	if g.Resource == nil {
		roots = append(roots, g.Entity())
	}
	for _, b := range g.buckets {
		roots = append(roots, b.mentions...)
	}
	return roots
}

// Cede leaves a type to a resolver, before the Set is used. It drops the files' facts
// of that type, so that none can stand in for one that was deleted, and counts them.
func (s *Set) Cede(entityType string) (dropped int, _ error) {
	if _, ok := s.declared.Entities[types.EntityType(entityType)]; !ok {
		return 0, fmt.Errorf(`a resolver's facts are checked against their type, and no .cedarschema in policies declares %s; add one, as in: entity %[1]s { class: String };`, entityType)
	}
	before := len(s.Facts)
	maps.DeleteFunc(s.Facts, func(uid types.EntityUID, _ types.Entity) bool { return string(uid.Type) == entityType })
	return before - len(s.Facts), nil
}

// EntityTypes lists the types that the schema has.
func (s *Set) EntityTypes() (names []string) {
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(s.schema.Entities)), slices.Sorted(maps.Keys(s.schema.Enums))) {
		names = append(names, string(name))
	}
	return names
}

const maxGathered = 10_000

// Gather returns the facts reachable from roots. It asks lookup first, a level
// at a time, and the workspace's files for whatever lookup does not know.
func (s *Set) Gather(roots []types.EntityUID, lookup func([]types.EntityUID) ([]types.Entity, error)) (types.EntityMap, error) {
	gathered, seen := types.EntityMap{}, map[types.EntityUID]bool{}
	for next := roots; ; {
		var wanted []types.EntityUID
		for _, uid := range next {
			if !seen[uid] && uid.Type != actionType {
				wanted, seen[uid] = append(wanted, uid), true
			}
		}
		if len(wanted) == 0 {
			return gathered, nil
		}
		if len(seen) > maxGathered {
			return nil, fmt.Errorf("the call reaches more than %d entities", maxGathered)
		}
		found, err := lookup(slices.Clone(wanted))
		if err != nil {
			return nil, err
		}
		for _, entity := range found {
			// An attribute of another type would compare unequal, and so slip past a forbid.
			if err := s.validator.Entity(entity); err != nil || !slices.Contains(wanted, entity.UID) {
				return nil, fmt.Errorf("%v is refused: %w", entity.UID, cmp.Or(err, errors.New("it was not asked for")))
			}
			if _, twice := gathered[entity.UID]; twice {
				return nil, fmt.Errorf("%v is refused: it was given twice", entity.UID)
			}
			gathered[entity.UID] = entity
		}
		next = nil
		for _, uid := range wanted {
			entity, ok := gathered[uid]
			if !ok {
				entity, ok = s.Facts[uid]
			}
			if ok {
				gathered[uid] = entity
				next = append(next, neighbours(entity)...)
			}
			if folder, has := s.folderOf(uid); has {
				next = append(next, folder)
			}
		}
	}
}
