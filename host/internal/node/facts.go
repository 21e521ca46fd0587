package node

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cedar-policy/cedar-go/types"

	"github.com/toolgate/toolgate/host/extension"
	"github.com/toolgate/toolgate/host/internal/extend"
)

// resolvers says who is asked for an entity, before the workspace's files.
type resolvers struct {
	// own is the embedding program's, for the types that no extension has.
	own    extension.Facts
	byType map[types.EntityType]*extend.Supervisor
	// patience is for all of a call's facts together.
	patience time.Duration
}

func (v *Version) openResolvers() error {
	o := v.options
	r := resolvers{own: o.Facts, byType: map[types.EntityType]*extend.Supervisor{}, patience: extend.DefaultTimeout}
	for _, name := range v.Workspace.Settings.Facts {
		e := v.extensions[name]
		r.patience = max(r.patience, e.Patience())
		for _, entityType := range e.Types {
			r.byType[types.EntityType(entityType)] = e
		}
	}
	for _, entityType := range o.FactTypes {
		if e := r.byType[entityType]; e != nil {
			return fmt.Errorf("both this program and extension %s have the facts of %s; a type has one resolver", e.Name, entityType)
		}
		if _, err := v.Workspace.Policy.Cede(string(entityType)); err != nil {
			return err
		}
	}
	v.resolvers = r
	return nil
}

// Facts returns facts that cover roots and all that they refer to.
func (v *Version) Facts(ctx context.Context, roots func() []types.EntityUID) (types.EntityGetter, error) {
	if v.resolvers.own == nil && len(v.resolvers.byType) == 0 {
		return v.Workspace.Policy.Facts, nil
	}
	ctx, cancel := context.WithTimeout(ctx, v.resolvers.patience)
	defer cancel()
	return v.Workspace.Policy.Gather(roots(), func(uids []types.EntityUID) ([]types.Entity, error) { return v.resolvers.lookup(ctx, uids) })
}

func (r resolvers) lookup(ctx context.Context, uids []types.EntityUID) (all []types.Entity, _ error) {
	shares := map[*extend.Supervisor][]types.EntityUID{}
	for _, uid := range uids {
		shares[r.byType[uid.Type]] = append(shares[r.byType[uid.Type]], uid)
	}
	for owner, share := range shares {
		facts := r.own
		if owner != nil {
			facts = owner.Facts
		} else if facts == nil {
			continue
		}
		found, err := facts(ctx, share)
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(found, func(e types.Entity) bool { return r.byType[e.UID.Type] != owner }); i >= 0 {
			return nil, fmt.Errorf("%v is refused: it came from a resolver that does not have its type", found[i].UID)
		}
		all = append(all, found...)
	}
	return all, nil
}
