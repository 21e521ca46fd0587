package policy

import (
	"maps"

	"github.com/cedar-policy/cedar-go/types"
	schema "github.com/cedar-policy/cedar-go/x/exp/schema/resolved"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/config"
)

const tenant = "tenant"

// addTenant lets a user have the attribute that a claim gives.
func addTenant(s *schema.Schema, at config.Place, report *config.Report) {
	user := s.Entities[userType]
	switch user.Shape[tenant].Type.(type) {
	case schema.StringType, schema.EntityType:
	case nil:
		user.Shape = maps.Collect(maps.All(user.Shape))
		user.Shape[tenant] = schema.Attribute{Type: schema.StringType{}, Optional: true}
		s.Entities[userType] = user
	default:
		report.Errorf(at, "a claim gives a tenant as text, and a User's tenant in the facts is neither text nor an entity")
	}
}

// claimed is the user that a caller's claims describe.
func (s *Set) claimed(caller api.Caller) types.Entity {
	var groups []types.EntityUID
	for _, name := range caller.Groups {
		groups = append(groups, Group(name))
	}
	attributes := types.RecordMap{}
	// A value of another type than the schema's would compare unequal, and so slip past a forbid.
	switch t := s.schema.Entities[userType].Shape[tenant].Type.(type) {
	case schema.StringType:
		attributes[tenant] = types.String(caller.Tenant)
	case schema.EntityType:
		attributes[tenant] = types.NewEntityUID(types.EntityType(t), types.String(caller.Tenant))
	}
	if caller.Tenant == "" {
		clear(attributes)
	}
	return types.Entity{UID: User(caller.User), Parents: types.NewEntityUIDSet(groups...), Attributes: types.NewRecord(attributes)}
}

func hasClaims(caller api.Caller) bool { return len(caller.Groups) > 0 || caller.Tenant != "" }

// WithClaims returns facts in which a caller's claims stand for a user whom the facts lack.
func (s *Set) WithClaims(facts types.EntityGetter, caller api.Caller) types.EntityGetter {
	if !hasClaims(caller) {
		return facts
	}
	return Layered(facts, types.EntityMap{User(caller.User): s.claimed(caller)})
}
