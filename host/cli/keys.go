package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/host/internal/keys"
	"github.com/toolgate/toolgate/host/internal/node"
)

func (a *app) keysVerb() *cobra.Command {
	var revoke bool
	rotate := verb("rotate [--revoke]", "Sign capabilities with a new key", 0, 0, func(context.Context, []string) error {
		return a.withState(func(s *node.State) error {
			id, err := s.Keys.Rotate(s.Ledger, revoke)
			if err != nil {
				return err
			}
			earlier := map[bool]string{false: "verify until their capabilities have expired", true: "are revoked"}[revoke]
			return a.done(map[string]string{"id": id}, "Key %s signs now. The earlier ones %s.", id, earlier)
		})
	})
	rotate.Flags().BoolVar(&revoke, "revoke", false, "end the earlier keys at once, with their capabilities")
	return group("keys", "List and rotate the keys that sign capabilities", verb("list", "List the keys that verify", 0, 0, a.keysList), rotate)
}

func (a *app) keysList(context.Context, []string) error {
	return a.withState(func(s *node.State) error {
		ring, err := s.Keys.Ring(s.Store, nil)
		if err != nil {
			return err
		}
		return list(a, ring.Signers, "ID FROM UNTIL", func(s keys.Signer) []string { return []string{s.ID, moment(s.Begins), until(s.Expires)} })
	})
}
