// Command calculator is a plugin for exact decimal arithmetic. It takes an
// operation and two numbers, and evaluates no expression.
package main

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"strings"

	"github.com/toolgate/toolgate/sdk"
)

// defaultPlaces is where a quotient that never ends is rounded.
const defaultPlaces = 20

// The numbers are text because many JSON clients would round them to binary on the way.
type input struct {
	Operation string `json:"operation" enum:"add,subtract,multiply,divide"`
	A         string `json:"a" pattern:"^[+-]?[0-9]+(\\.[0-9]+)?$" maxLength:"200" description:"A decimal number as text, such as \"19.99\"."`
	B         string `json:"b" pattern:"^[+-]?[0-9]+(\\.[0-9]+)?$" maxLength:"200" description:"A decimal number as text."`
	Places    *int   `json:"places,omitempty" minimum:"0" maximum:"200" description:"Round to this many decimal places, halves away from zero."`
}

type output struct {
	Result string `json:"result"`
	Exact  bool   `json:"exact" description:"False if the result was rounded."`
}

func init() {
	sdk.Plugin(sdk.Info{Version: "1.0.0"})
	sdk.Tool(sdk.Spec{
		Name:        "calculator",
		Description: "Add, subtract, multiply or divide two decimal numbers exactly.",
		Effect:      sdk.Read,
	}, calculate)
}

var operations = map[string]func(z, a, b *big.Rat) *big.Rat{
	"add": (*big.Rat).Add, "subtract": (*big.Rat).Sub, "multiply": (*big.Rat).Mul, "divide": (*big.Rat).Quo,
}

func calculate(_ context.Context, in input) (output, error) {
	operation, known := operations[in.Operation]
	a, okA := new(big.Rat).SetString(in.A)
	b, okB := new(big.Rat).SetString(in.B)
	switch {
	case !known || !okA || !okB:
		return output{}, fmt.Errorf("cannot %s %q and %q", in.Operation, in.A, in.B)
	case in.Operation == "divide" && b.Sign() == 0:
		return output{}, errors.New("division by zero")
	}
	result := operation(new(big.Rat), a, b)

	needed, finite := result.FloatPrec()
	places := needed
	if in.Places != nil {
		places = *in.Places
	} else if !finite {
		places += defaultPlaces
	}
	text := result.FloatString(places)
	if strings.Trim(text, "-0.") == "" {
		text = strings.TrimPrefix(text, "-")
	}
	return output{text, finite && places >= needed}, nil
}

func main() {}
