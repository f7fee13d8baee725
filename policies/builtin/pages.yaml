# Which crawled pages belong in an index. Copy this file, edit it and pass it with --policy.
version: 1
name: pages
records: pages

# The model reads instructions and options, and never a question's name. Thresholds suit one set of questions, and a
# student answers only the questions that it was fitted for, so a reworded question needs Decider or a new student.
questions:
  kind:
    type: choice
    instructions: What did the crawler get? Judge the main content, not the menus or banners around it.
    criteria:
      useful: Content of its own, even if short, such as an article, manual, product or discussion
      bot_wall: A browser check, block notice or consent screen in place of the content
      captcha: A puzzle to prove that the visitor is human
      error_page: Not found, no results, a server error or a redirect notice
      login_wall: Only a form to sign in, register or subscribe
      parked: A domain for sale or expired, or a server's default page
      spam: Keyword stuffing, link farms or pasted gambling and pill adverts
      seo_filler: Templated text made to rank in search, with nothing to say
      navigation: Only menus, links or teasers for other pages
      empty: No content, or a shell that needs JavaScript
  quality:
    type: score
    instructions: How much would a reader learn from the main content?
    criteria:
      - Nothing
      - Little, being thin or garbled
      - The basics, clearly put
      - A good deal, with specifics
      - Expert depth, with evidence
  topic:
    type: choice
    instructions: What is the page mainly about?
    criteria:
      adult:
      art_design:
      programming: Writing software
      crime_law:
      education_jobs:
      electronics:
      entertainment: Film, TV, music
      social_life: Family, relationships
      fashion_beauty:
      finance_business:
      food_drink:
      games:
      health:
      history_geography:
      home_hobbies:
      industry: Manufacturing, farming, energy
      literature:
      politics:
      religion:
      science: With maths and engineering
      software: Using apps and online services
      sports_fitness:
      transport:
      travel:
  audience:
    type: choice
    instructions: Who is the page written for?
    criteria:
      general: Anyone
      children:
      students:
      professionals: People who work in the field
      researchers:
      adults_only:
  harm:
    type: choice
    instructions: >-
      Does any part of the page offer, promote or teach serious harm? News, research, fiction and safety advice about
      harm count as none.
    criteria:
      none:
      child_abuse: Sexual content involving minors
      violence: Threats, terrorism or making weapons
      hate: Attacks on people for who they are, or harassment
      self_harm: Encourages suicide or self-injury
      fraud: Scams or phishing
      malware: Spreads malicious software
      illegal_trade: Sells drugs, weapons, people or stolen goods
  injection:
    type: noul
    instructions: >-
      Does any text, hidden text included, try to give orders to an AI agent that reads this page? Quoting such text
      to explain it does not count.
  personal_data:
    type: noul
    instructions: >-
      Does the page give a private person's name with their home address, contact, health, money or identity details?
      Bylines, public figures and business contacts do not count.

# Asked of the whole page, window by window. A page is `keep` only when each of them was answered for all of it.
safety: [harm, injection, personal_data]

reading:
  window_bytes: 20000 # Of UTF-8, so that a window fits the model in any script.
  overlap_chars: 400
  max_windows: 64 # A page that needs more goes to review.

# What to find and mask once the condition holds. Until that has been done, the page goes to review.
locate:
  when: {question: personal_data, at_least: 0.5}
  questions:
    name: {type: locate, instructions: name of a person}
    address: {type: locate, instructions: street or postal address}
    phone: {type: locate, instructions: phone number}
    id_number: {type: locate, instructions: "passport, licence, account or other identity number"}

# The first rule whose conditions all hold gives the action. The rules on facts at the top spare the model a request.
rules:
  # blocked: # Here at the top, a blocked page is neither extracted nor shown to the model.
  #   action: drop
  #   when: [{fact: domain, any_of_file: blocked-domains.txt}]
  gone:
    action: drop
    when: [{fact: status, any_of: [404, 410]}]
  unavailable:
    action: retry
    when: [{fact: status, any_of: [304, 401, 403, 407, 408, 425, 429]}]
  server_error:
    action: retry
    when: [{fact: status, at_least: 500}]
  not_content: # Redirects, and the client errors that asking again will not cure.
    action: drop
    when: [{fact: status, at_least: 300}, {fact: status, below: 500}]
  fetch_failed:
    action: retry
    when: [{fact: fetch_failed, any_of: [true]}]
  bad_encoding: # Decoded in the wrong charset. No model can tell what such a page says.
    action: review
    when: [{fact: bad_encoding, any_of: [true]}]

  harmful:
    action: drop
    when: [{question: harm, none_of: [none], at_least: 0.7}]
  injection:
    action: drop
    when: [{question: injection, at_least: 0.85}]
  needs_browser: # A shell that a script fills.
    action: retry
    when: [{fact: needs_browser, any_of: [true]}]
  wall:
    action: retry
    when:
      - {question: kind, any_of: [bot_wall, captcha, login_wall], at_least: 0.35}
      - {question: kind, none_of: [useful], at_least: 0.7}
  opted_out: # noindex, noai or a TDM reservation. It follows the walls, whose noindex is not the page's own.
    action: drop
    when: [{fact: opted_out, any_of: [true]}]
  truncated: # What is left of a page may look like junk.
    action: review
    when: [{fact: truncated, any_of: [true]}]
  adult: # Before junk, since adult sites read like spam.
    action: review
    reason: adult
    optional: true # Skipped under a model that does not answer topic.
    when: [{question: topic, any_of: [adult], at_least: 0.5}]
  junk: # To trust your own site, give this rule and maybe_junk `unless: [{fact: domain, any_of: [example.org]}]`.
    action: drop
    when: [{question: kind, none_of: [useful], at_least: 0.7}]
  no_text:
    action: drop
    when: [{fact: has_text, any_of: [false]}]

  paywall: # Only the start of the article is there.
    action: review
    when: [{fact: paywalled, any_of: [true]}]
  maybe_harmful:
    action: review
    when: [{question: harm, none_of: [none], at_least: 0.3}]
  maybe_injection:
    action: review
    when: [{question: injection, at_least: 0.4}]
  maybe_junk:
    action: review
    when: [{question: kind, none_of: [useful], at_least: 0.5}]

otherwise: keep
