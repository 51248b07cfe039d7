package terminal

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rivo/uniseg"
)

const columnSeparator = "  "

// A Table escapes cells and aligns them in columns. The zero value is an empty table.
type Table struct {
	// RightAligned lists the zero-based indexes of the right-aligned columns.
	RightAligned []int

	rows   [][]string
	widths []int
}

// AddRow adds a row.
func (t *Table) AddRow(cells ...any) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		if row[i] = Escape(fmt.Sprint(cell)); i == len(t.widths) {
			t.widths = append(t.widths, 0)
		}
		t.widths[i] = max(t.widths[i], uniseg.StringWidth(row[i]))
	}
	t.rows = append(t.rows, row)
}

// FormatLines returns the formatted rows, truncated to width columns unless width is 0.
func (t *Table) FormatLines(width int) []string {
	lines := make([]string, len(t.rows))
	for n, row := range t.rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			padding := strings.Repeat(" ", t.widths[i]-uniseg.StringWidth(cell))
			if cells[i] = cell + padding; slices.Contains(t.RightAligned, i) {
				cells[i] = padding + cell
			}
		}
		lines[n] = Truncate(strings.TrimRight(strings.Join(cells, columnSeparator), " "), width)
	}
	return lines
}

// Truncate truncates line to width columns at a grapheme cluster boundary, and ends it with an
// ellipsis. A width of 0 means no limit.
func Truncate(line string, width int) string {
	if width <= 0 || uniseg.StringWidth(line) <= width {
		return line
	}
	end, used := 0, 0
	for g := uniseg.NewGraphemes(line); g.Next() && used+g.Width() < width; used += g.Width() {
		_, end = g.Positions()
	}
	return line[:end] + "…"
}

// FormatSparkline returns one bar character for each value, scaled from zero to the largest value.
func FormatSparkline(values []float64) string {
	bars, line := []rune("▁▂▃▄▅▆▇█"), make([]rune, len(values))
	largest := slices.Max(append([]float64{0}, values...))
	for i, value := range values {
		if line[i] = bars[0]; value > 0 {
			line[i] = bars[1+int(value/largest*float64(len(bars)-2))]
		}
	}
	return string(line)
}
