# Check a summary against its source. A source too long for one request is never accepted unread.
version: 1
name: summary
fields: [source, summary]

questions:
  unsupported:
    type: noul
    instructions: Does the summary state anything that the source contradicts or does not say?
  omits:
    type: noul
    instructions: Does the summary leave out the main point of the source?

rules:
  unsupported:
    action: reject
    when: [{question: unsupported, at_least: 0.7}]
  maybe_unsupported:
    action: review
    when: [{question: unsupported, at_least: 0.3}]
  omits:
    action: review
    when: [{question: omits, at_least: 0.6}]

otherwise: accept
