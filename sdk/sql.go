package sdk

import "fmt"

// Query runs one of the operator's statements, and decodes each row into a Row
// as JSON, by column name. params are those that the host does not bind itself.
func Query[Row any](database, statement string, params ...any) ([]Row, error) {
	var result struct {
		Rows []Row `json:"rows"`
	}
	err := runStatement(database, statement, params, &result)
	return result.Rows, err
}

// Exec is Query for a statement that writes. It returns how many rows changed.
func Exec(database, statement string, params ...any) (int64, error) {
	var result struct {
		Changed int64 `json:"changed"`
	}
	err := runStatement(database, statement, params, &result)
	return result.Changed, err
}

func runStatement(database, statement string, params []any, result any) error {
	params = append([]any{}, params...)
	for i, param := range params {
		// As plain JSON, bytes would be stored as their base64.
		if content, ok := param.([]byte); ok && content != nil {
			params[i] = map[string][]byte{"$bytes": content}
		}
	}
	encoded, err := encode(params)
	if err != nil {
		return err
	}
	answer, err := sql(database, statement, encoded)
	if err != nil {
		return err
	}
	if err := decode(answer, result); err != nil {
		return fmt.Errorf("read the rows of %s.%s: %w", database, statement, err)
	}
	return nil
}
