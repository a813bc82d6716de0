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
	chartColumns = 3
	// These are in points.
	panelWidth, titleHeight, rowHeight, barHeight, gap vg.Length = 240, 16, 15, 11, 14
)

var ourColour, peerColour = color.RGBA{0x0b, 0x6e, 0x99, 0xff}, color.Gray{0xb8}

// drawChart draws a panel for each figure that has a target against another system.
func drawChart(path string, chosen []workload, all results) error {
	plot.DefaultFont = font.Font{Typeface: "Liberation", Variant: "Sans"}
	plotter.DefaultFont = plot.DefaultFont
	var figures []results
	for _, w := range chosen {
		if at := slices.IndexFunc(w.targets, func(t target) bool { return t.against != "" }); at >= 0 {
			figures = append(figures, all.where(func(r result) bool { return r.Workload == w.name+w.targets[at].figure }))
		}
	}
	figures = slices.DeleteFunc(figures, func(figure results) bool { return len(figure) == 0 })
	if len(figures) == 0 {
		return errors.New("there is nothing to draw: no figure has a target against another system")
	}
	// A row is as high as its fullest panel, so like goes with like.
	slices.SortStableFunc(figures, func(a, b results) int { return len(b) - len(a) })
	height := gap
	for row := range slices.Chunk(figures, chartColumns) {
		height += panelHeight(row[0]) + gap
	}
	canvas, err := draw.NewFormattedCanvas(gap+chartColumns*(panelWidth+gap), height, strings.TrimPrefix(filepath.Ext(path), "."))
	if err != nil {
		return err
	}
	page := draw.New(canvas)
	// A page in dark mode would otherwise show through.
	page.SetColor(color.White)
	page.Fill(page.Path())
	top := height - gap
	for row := range slices.Chunk(figures, chartColumns) {
		for i, figure := range row {
			p, err := panel(figure)
			if err != nil {
				return err
			}
			left := gap + vg.Length(i)*(panelWidth+gap)
			p.Draw(draw.Canvas{Canvas: canvas, Rectangle: vg.Rectangle{
				Min: vg.Point{X: left, Y: top - panelHeight(figure)}, Max: vg.Point{X: left + panelWidth, Y: top},
			}})
		}
		top -= panelHeight(row[0]) + gap
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = canvas.WriteTo(file)
	return errors.Join(err, file.Close())
}

func panelHeight(figure results) vg.Length { return titleHeight + vg.Length(len(figure))*rowHeight }

func panel(figure results) (*plot.Plot, error) {
	p := plot.New()
	names := make([]string, len(figure))
	var labels plotter.XYLabels
	for i, r := range figure {
		bar, err := plotter.NewBarChart(plotter.Values{r.Value}, barHeight)
		if err != nil {
			return nil, err
		}
		row := len(figure) - 1 - i
		bar.Horizontal, bar.XMin, bar.LineStyle.Width, bar.Color = true, float64(row), 0, peerColour
		if r.System == ours {
			bar.Color = ourColour
		}
		p.Add(bar)
		names[row], p.Title.Text = r.System, r.Workload+": "+string(r.Unit)
		if !r.Unit.moreIsBetter() {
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
	// The longest bar leaves room for its label.
	p.X.Min, p.X.Max, p.Y.Min, p.Y.Max = 0, p.X.Max*1.35, -0.5, float64(len(figure))-0.5
	return p, nil
}
