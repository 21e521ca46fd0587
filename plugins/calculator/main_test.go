package main

import "testing"

func TestCalculate(t *testing.T) {
	for _, c := range []struct {
		in   input
		want output
	}{
		{input{"add", "0.1", "0.2", nil}, output{"0.3", true}},
		{input{"subtract", "9007199254740993", "+0.50", nil}, output{"9007199254740992.5", true}},
		{input{"multiply", "347", "-19.99", nil}, output{"-6936.53", true}},
		{input{"multiply", "010", "1", nil}, output{"10", true}},
		{input{"divide", "1", "1024", nil}, output{"0.0009765625", true}},
		{input{"divide", "2", "3", nil}, output{"0.66666666666666666667", false}},
		{input{"divide", "1", "300", nil}, output{"0.0033333333333333333333", false}},
		{input{"divide", "-5", "2", new(0)}, output{"-3", false}},
		{input{"divide", "5", "2", new(2)}, output{"2.50", true}},
		{input{"divide", "-1", "1000", new(2)}, output{"0.00", false}},
	} {
		if got, err := calculate(t.Context(), c.in); err != nil || got != c.want {
			t.Errorf("%+v: got %+v, %v", c.in, got, err)
		}
	}
	if got, err := calculate(t.Context(), input{"divide", "1", "-0.0", nil}); err == nil {
		t.Errorf("division by zero gave %+v", got)
	}
}
