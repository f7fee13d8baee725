# Find visual faults in screenshots. The thresholds are starting points: tune them on your own labels.
version: 1
name: visual-check

questions:
  cut_off:
    type: noul
    instructions: Is any text cut off by the box that holds it, so that letters are missing or sliced?
    criteria:
      true: A word or a number is clipped inside the page
      false: All text is whole. An ellipsis, and the edge of the screenshot, do not count
  overlap:
    type: noul
    instructions: Do any elements overlap by mistake, so that one hides or garbles another?
    criteria:
      true: Text runs into other text, or a box covers part of its neighbour
      false: Nothing overlaps, or only a dialog or a menu that is meant to
  broken_layout:
    type: noul
    instructions: Is the layout broken?
    criteria:
      true: Styles are missing, columns have collapsed, or content is squeezed or pushed off the page
      false: The page looks as its designer meant it to
  misleading_chart:
    type: noul
    instructions: Does a chart give a false impression of its numbers?
    criteria:
      true: Bars are out of proportion to their values, or an axis is cut or uneven without saying so
      false: There is no chart, or each agrees with its numbers

# The first rule whose conditions all hold gives the action. Each rule that gives the same one is among the reasons.
rules:
  cut_off: {action: fail, when: [{question: cut_off, at_least: 0.7}]}
  overlap: {action: fail, when: [{question: overlap, at_least: 0.7}]}
  broken_layout: {action: fail, when: [{question: broken_layout, at_least: 0.7}]}
  misleading_chart: {action: fail, when: [{question: misleading_chart, at_least: 0.7}]}

  maybe_cut_off: {action: review, when: [{question: cut_off, at_least: 0.3}]}
  maybe_overlap: {action: review, when: [{question: overlap, at_least: 0.3}]}
  maybe_broken_layout: {action: review, when: [{question: broken_layout, at_least: 0.3}]}
  maybe_misleading_chart: {action: review, when: [{question: misleading_chart, at_least: 0.3}]}

otherwise: pass
