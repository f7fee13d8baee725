version: 1
name: tickets
questions:
  urgent: {type: noul, instructions: Is this ticket urgent?}
rules:
  hurry: {action: page, when: [{question: urgent, at_least: 5e-1}]}
otherwise: no
