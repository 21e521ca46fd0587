package host_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"

	"github.com/toolgate/toolgate/host/api"
	"github.com/toolgate/toolgate/host/internal/testkit"
)

func TestShippedInventory(t *testing.T) {
	t.Parallel()
	t.Run("SQLite", func(t *testing.T) { checkShippedInventory(t, "sqlite:inventory.db") })
	t.Run("PostgreSQL", func(t *testing.T) {
		checkShippedInventory(t, testkit.SeededPostgres(t, testkit.Read(t, "plugins/inventory/seed.sql")))
	})
}

func checkShippedInventory(t *testing.T, dsn string) {
	r := newShippedRig(t, files{
		"toolgate.yaml":               shippedSettings(t, "sqlite:inventory.db", fmt.Sprintf("%q", dsn)),
		"policies/more/entities.json": entities(entity("User:u-4001", "", "Group:staff")),
	})
	for _, c := range []struct {
		caller      api.Caller
		input, want string
	}{
		{staff, `{"category":"Electronics"}`, "EL-100 EL-110 EL-120 EL-130"},
		{staff, `{"item":"MONITOR"}`, "EL-110 FU-220"},
		{staff, `{"item":"monitor","category":"furniture"}`, "FU-220"},
		{staff, `{"item":"st-3"}`, "ST-300 ST-310"},

		{staff, `{"category":"Electronics","limit":3}`, "EL-100 EL-110 EL-120 then EL-120"},
		{staff, `{"category":"Electronics","limit":3,"after":"EL-120"}`, "EL-130"},
		{staff, `{"category":"Electronics","limit":4}`, "EL-100 EL-110 EL-120 EL-130"},

		{staff, `{"item":"%"}`, "ST-300"},
		{staff, `{"item":"EL_100"}`, "Electronics Furniture Stationery"},
		{staff, `{"item":"!L"}`, "Electronics Furniture Stationery"},
		{staff, `{"item":"\\"}`, "Electronics Furniture Stationery"},
		{staff, `{"category":"' or '' = '"}`, "Electronics Furniture Stationery"},

		{staff, `{"item":"Barcode scanner"}`, "Electronics Furniture Stationery"},
		{globexStaff, `{}`, "EL-100 SA-400"},
		{globexStaff, `{"item":"Laptop"}`, "Electronics Safety"},
	} {
		out := outputAs[struct {
			Items      []struct{ SKU string }
			NextAfter  string `json:"next_after"`
			Categories []string
		}](r, r.over(c.caller, "inventory_search", c.input, nil))
		got := out.Categories
		for _, item := range out.Items {
			got = append(got, item.SKU)
		}
		if out.NextAfter != "" {
			got = append(got, "then", out.NextAfter)
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s gives %s %q, want %q", c.input, c.caller.User, got, c.want)
		}
	}
	r.want(r.call("inventory_search", `{"item":"keyboard"}`), "",
		`{"items":[{"sku":"EL-120","name":"Wireless keyboard","category":"Electronics","quantity":45,"unit_price":49.99}]}`)
	r.want(r.call("inventory_search", `{"tenant":"globex"}`), api.InputInvalid, "tenant")
	r.want(r.over(api.Caller{User: "u-4001", Agent: "desk"}, "inventory_search", `{}`, nil), api.PolicyDeferred)
	r.want(r.over(api.Caller{User: "u-9999", Agent: "desk"}, "inventory_search", `{}`, nil), api.PolicyDenied)
}

func TestShippedInventoryAsksForTheStatementsThatItIsGranted(t *testing.T) {
	statements := func(file, path string) map[string]string {
		query, err := yaml.PathString(path + ".sql.inventory.statements")
		testkit.Must(t, err)
		var found map[string]any
		testkit.Must(t, query.Read(strings.NewReader(testkit.Read(t, file)), &found))
		texts := map[string]string{}
		for name, statement := range found {
			if long, ok := statement.(map[string]any); ok {
				statement = long["sql"]
			}
			_, text, _ := strings.Cut(statement.(string), "select")
			texts[name] = strings.Join(strings.Fields(text), " ")
		}
		return texts
	}
	asked, granted := statements("plugins/inventory/plugin.yaml", "$.needs"), statements("toolgate.yaml", "$.plugins.inventory")
	if len(asked) == 0 || !maps.Equal(asked, granted) {
		t.Errorf("it asks for %q, and is granted %q", asked, granted)
	}
}
