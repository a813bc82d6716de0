package main

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

// figureTable is the header of each table of the page that holds figures.
const figureTable = "| figure | what | Streambed | ratio | target |"

// figureRow matches a row of one. Its groups are the part that people write, and the figure's name.
var figureRow = regexp.MustCompile("^(\\| `([^`]+)` \\|[^|]*\\|)")

// fillPage writes the results into the tables of a Markdown file.
func fillPage(path string, all results) error {
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	filled, err := fillTables(string(page), workloads, all)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return os.WriteFile(path, []byte(filled), 0o666)
}

// fillTables rewrites the last three cells of each row whose figure was measured, and leaves the other rows as they are.
// A figure that has a target and no row gets one, at the end of the last table.
func fillTables(page string, known []workload, all results) (string, error) {
	targets, lines := targetsByResult(known), strings.Split(page, "\n")
	inTable, end := false, 0
	for i, line := range lines {
		inTable = line == figureTable || (inTable && strings.HasPrefix(line, "|"))
		if inTable {
			end = i + 1
		}
		if row := figureRow.FindStringSubmatch(line); inTable && row != nil {
			isRow := func(r result) bool { return r.figure() == row[2] }
			if measured := all.where(isRow); measured.hasOurs() {
				lines[i] = row[1] + cells(measured, targets)
			}
			all = slices.DeleteFunc(slices.Clone(all), isRow)
		}
	}
	if end == 0 {
		return "", fmt.Errorf("no table has the header %s", figureTable)
	}
	var added []string
	for _, figure := range all.groups(result.figure) {
		if figure.hasOurs() && slices.ContainsFunc(figure, func(r result) bool { return len(targets[r.Workload]) > 0 }) {
			added = append(added, "| `"+figure[0].figure()+"` | |"+cells(figure, targets))
		}
	}
	return strings.Join(slices.Insert(lines, end, added...), "\n"), nil
}

func (all results) hasOurs() bool {
	_, found := all.own()
	return found
}

// own returns Streambed's result, or that of its first variant in a workload that has only variants.
func (all results) own() (result, bool) {
	if own, found := all.find(ours); found {
		return own, true
	}
	variants := all.where(func(r result) bool { return strings.HasPrefix(r.System, ours) })
	if len(variants) == 0 {
		return result{}, false
	}
	return variants[0], true
}

// cells returns Streambed's figure, its ratios and its targets. Each size has a line in each cell.
func cells(figure results, targets map[string][]target) string {
	var columns [3][]string
	sizes := figure.groups(func(r result) string { return r.Workload })
	slices.SortStableFunc(sizes, func(a, b results) int { return cmp.Compare(a[0].size(), b[0].size()) })
	for _, size := range sizes {
		own, measured := size.own()
		if !measured {
			continue
		}
		var at string
		if own.size() != 0 {
			at = "At " + humanize.Comma(int64(own.size())) + ": "
		}
		value := own.String()
		if own.System != ours {
			value += ", for `" + own.System + "`"
		}
		var ratios, verdicts []string
		for _, r := range size {
			if r != own {
				ratios = append(ratios, fmt.Sprintf("%s `%s` (%s)", multiple(own.Value/r.Value), r.System, rounded(r.Value)))
			}
		}
		for _, t := range targets[own.Workload] {
			if _, met, judged := t.judge(size); judged {
				verdicts = append(verdicts, t.describe(own.Unit, met))
			}
		}
		for i, text := range []string{value, strings.Join(ratios, "; "), strings.Join(verdicts, "; ")} {
			if text != "" {
				columns[i] = append(columns[i], at+text)
			}
		}
	}
	var row strings.Builder
	for _, lines := range columns {
		row.WriteString(strings.TrimRight(" "+strings.Join(lines, "<br>"), " ") + " |")
	}
	return row.String()
}

// multiple writes a small ratio as a fraction.
func multiple(ratio float64) string {
	if ratio > 0 && ratio < 0.1 {
		return "1/" + rounded(1/ratio) + " of"
	}
	return rounded(ratio) + "x"
}

func (t target) describe(u unit, met bool) string {
	var text string
	switch t.against {
	case "":
		text = rounded(t.bound) + " " + string(u)
	case bestPeer:
		text = multiple(t.bound) + " the " + bestPeer
	default:
		text = multiple(t.bound) + " `" + t.against + "`"
	}
	if t.of != "" {
		text += ", for `" + t.of + "`"
	}
	if !met {
		text += ": **missed**"
	}
	return text
}
