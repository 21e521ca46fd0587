// Command inventory is a plugin that searches stock in a SQL database. The
// operator writes the statements and the host binds the tenant, so the plugin
// can neither change a query nor ask for another tenant's rows.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	"github.com/toolgate/toolgate/sdk"
)

const (
	database     = "inventory"
	defaultLimit = 50
)

// statements are for the table in seed.sql.
var statements = map[string]string{
	"search": "/* params: the tenant, then any four times */ " +
		"select sku, name, category, quantity, unit_price from items where tenant = $1 " +
		"and (lower(name) like lower($2) escape '!' or lower(sku) like lower($2) escape '!') " +
		"and ($3 = '' or lower(category) = lower($3)) and sku > $4 order by sku limit $5",
	"categories": "/* params: the tenant */ select distinct category from items where tenant = $1 order by category",
}

type input struct {
	Item     string `json:"item,omitempty" maxLength:"200" description:"Text that the item's name or SKU contains. It has no wildcards."`
	Category string `json:"category,omitempty" maxLength:"200" description:"The whole name of a category, such as Electronics."`
	Limit    int    `json:"limit,omitempty" minimum:"1" maximum:"200" description:"The most items to return. Default: 50."`
	After    string `json:"after,omitempty" maxLength:"200" description:"To go on with a search, the next_after of its last result."`
}

type item struct {
	SKU       string      `json:"sku"`
	Name      string      `json:"name"`
	Category  string      `json:"category"`
	Quantity  int         `json:"quantity" description:"Units in stock."`
	UnitPrice json.Number `json:"unit_price"`
}

type output struct {
	Items      []item   `json:"items"`
	NextAfter  string   `json:"next_after,omitempty" description:"Present if more items match. Pass it as after."`
	Categories []string `json:"categories,omitempty" description:"If nothing matched, the categories that there are."`
}

func init() {
	sdk.Plugin(sdk.Info{Version: "1.0.0", SQL: map[string]map[string]string{database: statements}})
	sdk.Tool(sdk.Spec{
		Name: "inventory_search",
		Description: "Find items in the inventory by name, SKU or category, with their stock and unit price. " +
			"Letter case is ignored. With no arguments, list every item.",
		Effect: sdk.Read,
	}, search)
}

// The escape is not a backslash, which YAML and some databases give a meaning of their own.
var literally = strings.NewReplacer("!", "!!", "%", "!%", "_", "!_")

func search(_ context.Context, in input) (output, error) {
	limit := cmp.Or(in.Limit, defaultLimit)
	pattern := "%" + literally.Replace(strings.TrimSpace(in.Item)) + "%"
	// One row beyond the limit shows that there are more.
	items, err := sdk.Query[item](database, "search", pattern, strings.TrimSpace(in.Category), in.After, limit+1)
	if err != nil {
		return output{}, err
	}
	out := output{Items: items}
	if len(items) > limit {
		out.Items, out.NextAfter = items[:limit], items[limit-1].SKU
	} else if len(items) == 0 && in.After == "" {
		out.Categories, err = categories()
	}
	return out, err
}

func categories() (names []string, _ error) {
	rows, err := sdk.Query[item](database, "categories")
	for _, row := range rows {
		names = append(names, row.Category)
	}
	return names, err
}

func main() {}
