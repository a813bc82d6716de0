package prelude

var rows, tokens []string
