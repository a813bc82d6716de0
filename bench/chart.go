package main

import (
	"errors"
	"image/color"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

const (
	chartColumns            = 3
	panelWidth, panelHeight = 240, 120
	// panelRows is the most systems in one workload, so that all bars are as thick.
	panelRows = 6
)

var ourColour, peerColour = color.RGBA{0x0b, 0x6e, 0x99, 0xff}, color.Gray{0xb8}

// drawChart draws a panel for each figure that has a target against another system.
func drawChart(path string, chosen []workload, all results) error {
	plot.DefaultFont = font.Font{Typeface: "Liberation", Variant: "Sans"}
	plotter.DefaultFont = plot.DefaultFont
	var panels []*plot.Plot
	for _, w := range chosen {
		at := slices.IndexFunc(w.targets, func(t target) bool { return t.against != "" })
		if at < 0 {
			continue
		}
		p, err := panel(all.where(func(r result) bool { return r.Workload == w.name+w.targets[at].figure }))
		if err != nil {
			return err
		}
		panels = append(panels, p)
	}
	tiles := draw.Tiles{Cols: chartColumns, Rows: (len(panels) + chartColumns - 1) / chartColumns, PadTop: 8, PadLeft: 8, PadY: 8}
	canvas, err := draw.NewFormattedCanvas(chartColumns*panelWidth, vg.Length(max(tiles.Rows, 1)*panelHeight), strings.TrimPrefix(filepath.Ext(path), "."))
	if err != nil {
		return err
	}
	page := draw.New(canvas)
	// A page in dark mode would otherwise show through.
	page.SetColor(color.White)
	page.Fill(page.Path())
	for i, p := range panels {
		p.Draw(tiles.At(page, i%chartColumns, i/chartColumns))
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = canvas.WriteTo(file)
	return errors.Join(err, file.Close())
}

func panel(figure results) (*plot.Plot, error) {
	p := plot.New()
	names := make([]string, panelRows)
	var labels plotter.XYLabels
	for i, r := range figure {
		bar, err := plotter.NewBarChart(plotter.Values{r.Value}, 11)
		if err != nil {
			return nil, err
		}
		row := panelRows - 1 - i
		bar.Horizontal, bar.XMin, bar.Width, bar.LineStyle.Width, bar.Color = true, float64(row), 11, 0, peerColour
		if r.System == ours {
			bar.Color = ourColour
		}
		p.Add(bar)
		names[row], p.Title.Text = r.System, r.Workload+": "+string(r.Unit)
		if r.Unit != recordsPerSecond {
			p.Title.Text += " (less is better)"
		}
		labels.XYs, labels.Labels = append(labels.XYs, plotter.XY{X: r.Value, Y: float64(row)}), append(labels.Labels, rounded(r.Value))
	}
	values, err := plotter.NewLabels(labels)
	if err != nil {
		return nil, err
	}
	for i := range values.TextStyle {
		values.TextStyle[i].Font.Size, values.TextStyle[i].YAlign = 8, draw.YCenter
	}
	values.Offset.X = 3
	p.Add(values)
	p.NominalY(names...)
	p.HideX()
	p.Title.TextStyle.Font.Size, p.Y.Tick.Label.Font.Size = 10, 8
	p.X.Min, p.X.Max, p.Y.Min, p.Y.Max = 0, p.X.Max*1.1, 0, panelRows-1
	return p, nil
}
