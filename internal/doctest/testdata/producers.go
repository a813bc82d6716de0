package prelude

var rows []string
