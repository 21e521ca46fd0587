package policy

import (
	"path"
	"strings"

	"github.com/cedar-policy/cedar-go/types"

	"github.com/toolgate/toolgate/host/internal/registry"
)

// folderOf returns what a path is directly in. Without that, a forbid for all "in" a folder would protect nothing.
func (s *Set) folderOf(uid types.EntityUID) (types.EntityUID, bool) {
	id := string(uid.ID)
	// A tool that shares the type may not normalise its ids, and /public/.. is not in /public.
	if !s.pathTypes[uid.Type] || len(id) < 2 || id[0] != '/' || path.Clean(id) != id || strings.Count(id, "/") > registry.MaxPathDepth {
		return uid, false
	}
	return types.NewEntityUID(uid.Type, types.String(id[:max(strings.LastIndexByte(id, '/'), 1)])), true
}

// seen is the facts as Cedar sees them: no fact can speak for an action, and a path is in its folder.
type seen struct {
	*Set
	facts types.EntityGetter
}

func (s seen) Get(uid types.EntityUID) (types.Entity, bool) {
	if uid.Type == actionType {
		return s.actions.Get(uid)
	}
	entity, known := s.facts.Get(uid)
	if folder, has := s.folderOf(uid); has {
		entity.UID, entity.Parents, known = uid, types.NewEntityUIDSet(append(entity.Parents.Slice(), folder)...), true
	}
	return entity, known
}
