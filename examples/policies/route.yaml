# Route a query by its difficulty. A query gets the small model only when it is plainly easy.
version: 1
name: route
fields: [query]

questions:
  difficulty:
    type: choice
    instructions: What does a good answer to the query take?
    criteria:
      recall: One well-known fact, or a simple rewording
      reasoning: Several steps of logic, arithmetic or code
      research: Finding and weighing several sources

rules:
  research:
    action: agent
    when: [{question: difficulty, any_of: [research], at_least: 0.5}]
  hard:
    action: large_model
    when: [{question: difficulty, none_of: [recall], at_least: 0.3}]

otherwise: small_model
