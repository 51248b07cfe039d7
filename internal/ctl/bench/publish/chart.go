package main

import (
	"bytes"
	"fmt"
	"html"
	"math"
	"slices"
)

// The chart's background is transparent, and these colors are legible on white and on black.
const (
	textColor   = "#768390"
	fasterColor = "#2f81f7"
	slowerColor = "#db6d28"

	chartWidth = 860
	plotLeft   = 330
	plotRight  = chartWidth - 90
	plotTop    = 76
	rowHeight  = 24
	barHeight  = 14
)

// gridRatios are the candidate grid lines and end points of the axis.
var gridRatios = []float64{0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000}

// An axis is the grid lines of a logarithmic scale.
type axis []float64

// newAxis returns an axis that includes 1 and every ratio in results.
func newAxis(results []result) axis {
	minRatio, maxRatio := 1.0, 2.0
	for _, r := range results {
		baseline, _ := r.computeBaselineRatio()
		minRatio, maxRatio = min(minRatio, r.Ratio), max(maxRatio, r.Ratio, baseline)
	}
	first, exact := slices.BinarySearch(gridRatios, minRatio)
	if !exact {
		first--
	}
	last, _ := slices.BinarySearch(gridRatios, maxRatio)
	return gridRatios[max(first, 0):min(last+1, len(gridRatios))]
}

func (a axis) getX(ratio float64) float64 {
	return plotLeft + (plotRight-plotLeft)*math.Log(ratio/a[0])/math.Log(a[len(a)-1]/a[0])
}

type svgBuilder struct{ bytes.Buffer }

func (d *svgBuilder) addLine(format string, args ...any) { fmt.Fprintf(d, format+"\n", args...) }

func (d *svgBuilder) addText(x float64, y int, attributes, text string) {
	d.addLine(`<text x="%.1f" y="%d" %s>%s</text>`, x, y, attributes, html.EscapeString(text))
}

func (d *svgBuilder) addBar(from, to float64, top int, attributes string) {
	d.addLine(`<rect x="%.1f" y="%d" width="%.1f" height="%d" %s/>`, min(from, to), top, math.Abs(to-from), barHeight, attributes)
}

// renderChart returns an SVG chart with a bar from 1x to each result's ratio, extended by a
// translucent bar to its ratio against the baseline variant.
func renderChart(results []result) []byte {
	const (
		title       = "tlcache against the better of Redis and Valkey"
		solid       = `fill="` + fasterColor + `"`
		translucent = solid + ` fill-opacity="0.28"`
	)
	results = slices.DeleteFunc(slices.Clone(results), func(r result) bool { return r.Ratio == 0 })
	scale, bottom := newAxis(results), plotTop+rowHeight*len(results)

	var d svgBuilder
	d.addLine(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img" `+
		`font-family="Helvetica, Arial, sans-serif" font-size="13" fill="%s">`, chartWidth, bottom+30, textColor)
	d.addLine(`<title>%s</title>`, title)
	d.addText(10, 22, `font-size="16" font-weight="bold"`, title)
	d.addText(10, 42, "", "Work per second of server CPU, or entries per MB, on a log scale")
	d.addBar(plotRight-190, plotRight-166, 11, solid)
	d.addText(plotRight-158, 22, "", "against the best peer variant")
	d.addBar(plotRight-190, plotRight-166, 31, translucent)
	d.addText(plotRight-158, 42, "", "against the baseline variant")

	for _, ratio := range scale {
		opacity := 0.25
		if ratio == 1 {
			opacity = 1
		}
		d.addLine(`<path d="M%.1f %dV%d" stroke="%s" stroke-opacity="%v"/>`, scale.getX(ratio), plotTop-10, bottom, textColor, opacity)
		d.addText(scale.getX(ratio), bottom+18, `text-anchor="middle"`, fmt.Sprint(ratio, "x"))
	}
	for i, r := range results {
		top, parityX := plotTop+i*rowHeight, scale.getX(1)
		end, label, fill := scale.getX(r.Ratio), `<tspan font-weight="bold">`+formatRatio(r.Ratio)+`</tspan>`, solid
		if r.Ratio < 1 {
			fill = `fill="` + slowerColor + `"`
		}
		d.addText(plotLeft-12, top+barHeight-2, `text-anchor="end"`, r.formatTitle())
		d.addBar(parityX, end, top, fill)
		end = max(end, parityX)
		if baseline, _ := r.computeBaselineRatio(); baseline > 0 {
			label += " / " + formatRatio(baseline)
			if baselineX := scale.getX(baseline); baselineX > end {
				d.addBar(end, baselineX, top, translucent)
				end = baselineX
			}
		}
		d.addLine(`<text x="%.1f" y="%d">%s</text>`, end+6, top+barHeight-2, label)
	}
	d.addLine(`</svg>`)
	return d.Bytes()
}
