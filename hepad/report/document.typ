// The layout of every report. The content arrives as JSON, so no text is ever parsed as markup.
#let report = json(bytes(sys.inputs.report))
#let muted = luma(80)
#let warning = rgb(report.warning_colour)

#set document(title: report.label, author: "hepad", date: none)
#set text(font: report.fonts, size: 9.5pt, lang: "en", hyphenate: false, ligatures: false)
#set par(leading: 0.55em, spacing: 0.9em)
#set page(
  paper: "a4",
  margin: (x: (210mm - report.text_width * 1in) / 2, top: 16mm, bottom: 20mm),
  footer: context text(8pt, muted, grid(
    columns: (1fr, auto),
    column-gutter: 2em,
    report.label,
    [hepad, page #counter(page).display("1 of 1", both: true)],
  )),
)
#show heading: set block(above: 1.5em, below: 0.8em)
#show heading.where(level: 1): set text(15pt)
#show heading.where(level: 2): set text(12pt)
#show heading.where(level: 3): set text(10pt)
#show figure.caption: caption => align(left, text(8.5pt, muted, caption))

#show regex("[≤≥]"): set text(font: report.fonts.at(1), size: 0.9em)

#show regex("\bp [=≤] \S+|--[a-z][a-z-]{1,20}\b"): box

// A path or a checksum has no space at which a line could break.
#show regex("\S{40,}"): word => word.text.clusters().map(box).join()

#let is-introduction(previous, next) = next.kind in ("Table", "Plot") or (
  previous.kind == "Heading" and next.kind == "Heading" and next.level > previous.level
)

#let format-paragraph(item, previous, next) = block(sticky: is-introduction(previous, next), par(
  if item.style == "note" { text(8.5pt, muted, item.text) }
  else if item.style == "warning" { text(warning, strong(item.text)) }
  else { item.text }
))

#let format-table(item, next) = {
  set text(8.5pt)
  show table.cell.where(y: 0): strong
  let format-row((index, row)) = row.map(cell => {
    if index in item.highlighted_rows { text(warning, cell) } else { cell }
  })
  // The long header of a numeric column wraps, which leaves the width to the text columns.
  let header = item.header.zip(item.is_numeric).map(((name, is-numeric)) => {
    if is-numeric and name.len() > 24 { box(width: 3cm, name) } else { name }
  })
  // A short table stays on one page, with any plot that follows it. A long one repeats its header.
  let is-sticky = item.rows.len() <= 6 and next.kind == "Plot"
  block(breakable: item.rows.len() > 14, sticky: is-sticky, below: 1.2em, table(
    columns: item.header.len(),
    align: item.is_numeric.map(is-numeric => if is-numeric { right } else { left }),
    inset: (x: 5pt, y: 3.2pt),
    stroke: none,
    fill: (_, y) => if y > 0 and calc.even(y) { luma(244) },
    table.header(table.hline(stroke: 0.7pt), ..header, table.hline(stroke: 0.4pt)),
    ..item.rows.enumerate().map(format-row).flatten().map(cell => table.cell(breakable: false, cell)),
    table.hline(stroke: 0.7pt),
  ))
}

#let format-plot(item) = {
  let graphic = image(bytes(item.svg), format: "svg")
  if item.caption == "" { block(below: 0.3em, graphic) }
  else { block(below: 1.3em, figure(graphic, caption: item.caption, gap: 0.4em)) }
}

#let blocks = ((kind: none), ..report.blocks, (kind: none)).windows(3).map(((previous, item, next)) => {
  if item.kind == "Heading" {
    heading(level: item.level, text(if item.is_highlighted { warning } else { black }, item.text))
  } else if item.kind == "Paragraph" { format-paragraph(item, previous, next) }
  else if item.kind == "Table" { format-table(item, next) }
  else if item.kind == "Plot" { format-plot(item) }
  else if item.kind == "PageBreak" { pagebreak(weak: true) }
})

// The last blocks stay together, so that the last page is never nearly empty.
#context {
  let (start, height) = (blocks.len(), 0cm)
  while start > 0 and height < 11cm and report.blocks.at(start - 1).kind != "PageBreak" {
    let added = measure(blocks.at(start - 1), width: report.text_width * 1in).height
    if height + added > 16cm { break }
    (start, height) = (start - 1, height + added)
  }
  blocks.slice(0, start).join()
  if start < blocks.len() { block(breakable: false, width: 100%, above: 1.3em, blocks.slice(start).join()) }
}
