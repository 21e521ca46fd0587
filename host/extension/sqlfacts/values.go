package sqlfacts

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/cedar-policy/cedar-go/types"
)

// ValueTypes lists what Type.As takes besides the name of an entity type.
func ValueTypes() []string {
	return []string{"String", "Long", "Bool", "decimal", "datetime", "duration", "ipaddr"}
}

// convert makes a cell a value of the Cedar type as, or else of the type nearest its own. It rounds no number.
func convert(cell any, as string) (types.Value, error) {
	switch written := text(cell); cmp.Or(as, ownType(cell)) {
	case "String":
		return types.String(written), nil
	case "Long":
		number, err := strconv.ParseInt(written, 10, 64)
		return types.Long(number), err
	case "Bool":
		truth, err := strconv.ParseBool(written)
		return types.Boolean(truth), err
	case "decimal":
		whole, fraction, _ := strings.Cut(written, ".")
		return types.ParseDecimal(whole + "." + cmp.Or(strings.TrimRight(fraction, "0"), "0"))
	case "datetime":
		return types.ParseDatetime(written)
	case "duration":
		return types.ParseDuration(written)
	case "ipaddr":
		return types.ParseIPAddr(written)
	}
	return reference(as, cell), nil
}

func reference(entityType string, cell any) types.EntityUID {
	return types.NewEntityUID(types.EntityType(entityType), types.String(text(cell)))
}

func ownType(cell any) string {
	switch cell.(type) {
	case int64:
		return "Long"
	case bool:
		return "Bool"
	case float64:
		return "decimal"
	case time.Time:
		return "datetime"
	}
	return "String"
}

func text(cell any) string {
	switch cell := cell.(type) {
	case []byte:
		return string(cell)
	case float64:
		return strconv.FormatFloat(cell, 'f', -1, 64)
	case time.Time:
		return types.NewDatetime(cell).String()
	}
	return fmt.Sprint(cell)
}
