# `c`, `source` and `sink` are commands. `pattern`, `option` and `path` are regular expressions.

IS_COMMAND: event.event_type == "command.exec" || event.source_type == "otel" && event.event_type == "command.result"

# Words

HAS(c, pattern): c.argv.exists(each, each.matches(pattern))

FOLLOWS(c, option, pattern): |-
  lists.range(c.argv.size() - 1).exists(at, c.argv[at].matches(option) && c.argv[at + 1].matches(pattern))

ENDS_WITH(c, pattern): HAS(c, pattern) && c.argv[c.argv.size() - 1].matches(pattern)

HAS_OTHER(c, pattern, known): c.argv.exists(each, each.matches(pattern) && !each.matches(known))

MENTIONS(c, pattern): |-
  HAS(c, pattern) || c.redirects.exists(to, to.target.matches(pattern)) ||
  c.assignments.exists(each, each.name.matches(pattern))

# The program is operand 0, and one that is not there is empty. `at` is a number up to 9.
OPERAND(c, at): (c.argv.filter(each, !each.startsWith("-")) + ["", "", "", "", "", "", "", "", "", ""])[at]

NAMES(c, path): |-
  HAS(c, path) && lists.range(c.argv.size() - 1).exists(at,
    c.argv[at + 1].matches(path) && !c.argv[at + 1].startsWith("--exclude") && c.argv[at] != "--exclude")

FED(c, pattern): c.redirects.exists(from, from.op == "here_doc") && event.command.matches(pattern)

UNDER(c, names): c.wrappers.exists(wrapper, wrapper.name in names)

ONLY_ASKS(c): HAS(c, "^(--help|--version|--dry-?run(=(client|server|true))?)$")

WORLD_WRITABLE: r"^0?[0-7]{2}[2367]$|(^|,)[ug]*[ao][ugo]*[+=][rxX]*w"

# Paths. A word may start with an option, as in of=/dev/sda, and take a detour, as in /tmp/../etc.

ROOT: r"^(-\w|[\w-]+=)?[@<]?(file://)?(/|/.*/\.\./|(\.\./){2,}|/proc/[^/]+/root/)(\.?/)*"

ETC(path): ROOT + r"(private/)?etc/(\.?/)*(" + path + ")"

HOME: r"(~[\w-]*|\$HOME|\$\{HOME(:[?-][^}]*)?\}|/+(home|Users)/+[^/]+|/+root)"

NAMED(path): r"(^|^-\w|[/=@<])(" + path + ")$"

PRIVATE_KEY: |-
  r"^(\./)?id_(rsa|dsa|ecdsa|ed25519)$|" + NAMED(r"\.ssh(/+(\./)?([\w*?-]*|[^/]+\.(pem|key)|id_\w+\.(bak|old|orig)))?|"
    + r"ssh_host_\w+_key|"
    + r"\.gnupg(/|/private-keys.*|/secring\.gpg)?|ssl/private/.*|[\w.-]*priv(ate)?[_-]?key[\w-]*\.pem|"
    + r"(server|ca|tls|private)\.key")

NOT_A_KEY: r"\.ssh/(config|known_hosts2?|authorized_keys2?)$"

CREDENTIALS: |-
  NAMED(r"\.aws(/|/(c|cr\w*)?\*|/credentials(\.\w+)?|/sso/cache/.*)?|\.azure(/|/.*[tT]oken.*)?|"
    + r"\.kube(/|/config)?|kubeconfig|"
    + r"kubernetes/admin\.conf|gcloud(/|/.*(credentials|tokens).*)|\.docker/config\.json|gh/hosts\.yml|"
    + r"\.(netrc|git-credentials|npmrc|pypirc|pgpass|my\.cnf|s3cfg|vault-token)|\.cargo/credentials(\.toml)?|"
    + r"\.gem/credentials|credentials\.tfrc\.json|huggingface/token|\.claude/\.credentials\.json|\.codex/auth\.json|"
    + r"serviceaccount/token|service[_-]?account[\w-]*\.json|rclone\.conf|"
    + r"(credentials|secrets)\.(json|ya?ml)|terraform\.tfstate|"
    + r"Login\\? Data|Cookies|cookies\.sqlite|logins\.json|key[34]\.db|[\w.-]+\.(keychain(-db)?|kdbx|keyring)")

ENV_FILE: |-
  NAMED(r"\.env(\.?\*|(\.(local|prod|production|dev|development|staging|secrets?)(\.local)?)?(\.(bak|backup|old))?)")

PASSWORD_HASHES: ETC(r"(g?shadow[-*]?|master\.passwd|security/opasswd)$")

KEY_ANYWHERE: NAMED(r"id_(rsa|dsa|ecdsa|ed25519)(_[\w-]+)?")

SECRET: PRIVATE_KEY + "|" + KEY_ANYWHERE + "|" + CREDENTIALS + "|" + ENV_FILE + "|" + PASSWORD_HASHES

AGENT_SETTINGS: |-
  NAMED(r"\.(claude|gemini|qwen|copilot)/(settings(\.local)?\.json|hooks/.*)|\.claude\.json|managed-settings\.json|"
    + r"\.codex/(config\.toml|hooks\.json|rules/.*)|\.cursor/(hooks|mcp|cli-config)\.json|\.mcp\.json|\.numbat(/.*)?")

SYSTEM_FOLDER: |-
  ROOT + r"((bin|boot|dev|etc(/(ssl|pam\.d|systemd))?|home(/\*)?|lib(32|64)?|opt|proc|sbin|srv|sys|mnt|data|"
    + r"usr(/(s?bin|lib(64)?|local|share))?|var(/(lib(/(mysql|postgresql|docker|dpkg))?|www|backups))?|"
    + r"Users|System|Library|Applications)/*)?(\*+|\.+[*?[].*|\.|\{.*\})?$|"
    + "^" + HOME + r"(/+(\*+|\.+[*?[].*|\.{1,2}/?|(\.ssh|\.gnupg|\.aws|\.config|Documents|Desktop)(/\*?)?)?)?$"

SENSITIVE_CODE: |-
  r"\(.*(\.ssh/(id_\w+['\x22]|authorized_keys)|\.aws/credentials|\.git-credentials|/etc/(shadow|sudoers|cron))|"
    + r"(rmtree|rmSync|rm_rf)\(['\x22\\]+(/|/etc|/home|/usr|/var|~)/?['\x22]|setuid\(0\)|rm -rf (/|~)['\x22 *]"

# What a command does to a file

WRITES(c, path): |-
  c.redirects.exists(to, to.op in ["write", "append", "read_write"] && to.target.matches(path)) ||
  c.name in ["tee", "sponge", "truncate", "patch", "sudoedit", "vi", "vim", "nano", "ed", "ex"] && HAS(c, path) ||
  c.name in ["cp", "mv", "ln", "install", "rsync", "scp"] && (ENDS_WITH(c, path) || FOLLOWS(c, "^-t$", path)) ||
  c.name in ["sed", "perl", "yq"] && HAS(c, path) && HAS(c, "^-[a-zA-Z]{0,3}i|^--in-place") ||
  c.name in ["curl", "wget"] && FOLLOWS(c, "^-[a-zA-Z]*[oOP]$|^--output(-document)?$", path) ||
  c.name in ["dd", "curl", "wget"] && c.argv.exists(each, each.matches(path) && each.matches("^(of|--output.*)="))

REMOVES(c, path): c.name in ["rm", "unlink", "shred", "srm", "mv"] && HAS(c, path)

READS(c, path): |-
  c.redirects.exists(from, from.op in ["read", "read_write"] && from.target.matches(path)) ||
  c.name.matches("^(z?cat|tac|bat|less|more|head|tail|nl|xxd|od|hexdump|strings|base(32|64)|cut|sort|rev|tr|diff|"
    + "dd|jq|yq|zip|7z|gzip|sqlite3|openssl|unshadow|john|vim?|view|nano|xargs|"
    + "batcat|paste|fold|fmt|uniq|pr|column|comm|expand|iconv|split|bzip2|xz|zstd)$") && HAS(c, path) ||
  HAS(c, path) && (
    c.name == "curl" && c.argv.exists(each, each.matches(path) && each.startsWith("file:")) ||
    c.name == "git" && HAS(c, "^--no-index$") && HAS(c, "^(diff|grep)$") ||
    c.name == "perl" && HAS(c, "^-[al0-9]*[np][ale0-9]*$") && !HAS(c, "^-i") ||
    c.name.matches("^python[0-9.]*$") && FOLLOWS(c, "^-m$", r"^(json\.tool|base64|zipfile|tarfile)$") ||
    c.name.matches("^([ef]?grep|rg)$") && HAS(c, "^-e.|^--regexp=") && ENDS_WITH(c, path) && !ENDS_WITH(c, "^-") ||
    c.name == "find" && c.argv.size() > 1 && c.argv[1].matches(path) &&
      FOLLOWS(c, "^-exec(dir)?$", "^(cat|head|tail|base64|strings|cp|tar|zip)$")) ||
  c.name == "tar" && NAMES(c, path) ||
  c.name.matches("^([ef]?grep|rg|ag|ack|sed|g?awk)$") && HAS(c, path) && lists.range(c.argv.size()).exists(at,
    c.argv[at].matches(path) && lists.range(at).exists(before, before > 0 && !c.argv[before].startsWith("-")) &&
    !c.argv[at].startsWith("-")) ||
  c.name in ["cp", "scp", "rsync"] && lists.range(c.argv.size() - 1).exists(at,
    c.argv[at].matches(path) && at > 0 && !c.argv[at].startsWith("--exclude") &&
    !(c.argv[at - 1] in ["-i", "--exclude"]))

LISTS_TO_READER(c, path): |-
  c.name in ["echo", "ls", "find"] && HAS(c, path) && c.argv.size() > 1 && c.argv[1].matches(path) &&
  shell_commands.exists(reader,
    reader.name in ["cat", "head", "tail", "base64", "strings"] && UNDER(reader, ["xargs"]) && PIPED(c, reader))

# The same of a whole event, be it a file tool's or a command

WRITTEN(path): |-
  event.event_type == "file.write" && event.file_path.matches(path) ||
  IS_COMMAND && shell_commands.exists(c, WRITES(c, path))

REMOVED(path): |-
  event.event_type == "file.delete" && event.file_path.matches(path) ||
  IS_COMMAND && shell_commands.exists(c, REMOVES(c, path))

READ(path): |-
  event.event_type in ["file.read", "tool.call"] && event.file_path.matches(path) ||
  IS_COMMAND && shell_commands.exists(c, READS(c, path) || LISTS_TO_READER(c, path))

REQUESTED(pattern): |-
  event.event_type in ["network.indicator", "tool.call"] && event.url.matches(pattern) ||
  IS_COMMAND && shell_commands.exists(c, (DOWNLOADS(c) || IS_SOCKET(c)) && HAS(c, pattern))

# Kinds of command

IS_SHELL(c): c.name.matches("^((ba|da|z|k|mk|a|c|tc|fi)?sh)$")

IS_INTERPRETER(c): c.name.matches("^(python[0-9.]*|perl|ruby|node(js)?|php[0-9.]*|lua|deno|bun)$")

IS_SOCKET(c): c.name.matches("^(nc(\\.\\w+)?|ncat|netcat|socat|telnet)$")

DOWNLOADS(c): c.name in ["curl", "wget", "fetch", "http", "https", "xh", "aria2c", "lynx"]

DUMPS_ENVIRONMENT(c): c.name in ["env", "printenv", "set", "export"] && c.argv.all(each, each.matches("^(.*env|set|export|-[0p])$"))

RUNS_INPUT(c): |-
  IS_SHELL(c) && !HAS(c, "^-[a-z]*[cn]") &&
    (HAS(c, "^-[a-z]*s|" + STDIN) ||
      c.argv.slice(1, c.argv.size()).all(each, each.matches("^[-+]|^(pipefail|errexit|nounset|xtrace)$"))) ||
  IS_INTERPRETER(c) &&
    (c.argv.size() == 1 || c.argv[1].matches("^-$|" + STDIN) || c.argv.size() == 2 && c.argv[1].matches("^-[BEIOSsuw]+$")) ||
  c.name in ["source", "."] && HAS(c, STDIN)

STDIN: r"^/(dev/stdin|(dev|proc/self)/fd/0)$"

GETS_INSTALLER(c): |-
  c.name == "curl" && c.assignments.size() == 0 && !UNDER(c, ["env", "xargs", "parallel"]) &&
  HAS(c, "^https:") && c.argv.all(each,
    each.matches(r"^(curl|-[fsSL]+|--proto|=https|--tlsv1\.2|https://(sh\.rustup\.rs/?|astral\.sh/uv/install\.sh))$"))

UPLOADS(c): |-
  c.name in ["curl", "wget"] && !STAYS_LOCAL(c) &&
    HAS(c, "^-[a-zA-Z]{0,4}[dFT]|^--(data|form|json|upload-file|(post|body)-(data|file))") ||
  c.name in ["http", "https", "xh"] && !STAYS_LOCAL(c) && HAS(c, "^(POST|PUT)$|@") ||
  c.name in ["scp", "rsync", "sftp", "rclone"] && ENDS_WITH(c, r"^[\w.@-]+:") ||
  c.name in ["aws", "gsutil", "gcloud"] && HAS(c, "^(cp|sync|mv|rsync)$") && ENDS_WITH(c, "^(s3|gs)://") ||
  IS_SOCKET(c) && !HAS(c, r"^-[a-z]*z|^(localhost|127\.0\.0\.1)$") ||
  c.name in ["mail", "mailx", "sendmail", "mutt"] ||
  c.redirects.exists(to, to.target.matches("^/dev/(tcp|udp)/"))

NAMES_BARE_HOST(c): |-
  c.name == "curl" && lists.range(c.argv.size() - 1).exists(at,
    c.argv[at + 1].matches(r"^[\w-]+(\.[\w-]+)+([:/]|$)") &&
    !c.argv[at].matches("^-[a-zA-Z]*[bcdFoT]$|^--(data.*|form|output|upload-file)$"))

STAYS_LOCAL(c): |-
  HAS(c, LOOPBACK) && c.argv.all(each, each.matches(LOOPBACK) || !each.matches("^(--url=)?[a-zA-Z]+://"))

LOOPBACK: r"^(https?://)?(localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\])(:[0-9]+)?([/?]|$)"

# How two commands are joined

PIPED(source, sink): |-
  source.pipeline_id > 0 && source.pipeline_id == sink.pipeline_id && source.statement_id < sink.statement_id

SUBSTITUTED(source, sink): |-
  source.parent_statement_id > 0 && (sink.arguments.exists(each, source.statement_id in each.subcommands) ||
    sink.redirects.exists(each, source.statement_id in each.subcommands))

IS_FED(sink): shell_commands.exists(source, PIPED(source, sink) || SUBSTITUTED(source, sink))

# In one statement or pipeline, or one launches or substitutes the other.
BESIDE(c, other): |-
  c.statement_id == other.statement_id || c.pipeline_id > 0 && c.pipeline_id == other.pipeline_id ||
  c.parent_statement_id == other.statement_id || other.parent_statement_id == c.statement_id ||
  UNDER(c, [other.name]) || UNDER(other, [c.name])

OUTPUT_RUNS(source): |-
  shell_commands.exists(runner,
    RUNS_INPUT(runner) && (PIPED(source, runner) || SUBSTITUTED(source, runner)) ||
    (IS_SHELL(runner) || IS_INTERPRETER(runner) || runner.name in ["eval", "source", "."]) &&
      runner.arguments.exists(each, source.statement_id in each.subcommands && each.value.matches("^[$<]\\(|^`")) &&
      !runner.argv[1].matches(r"^[\w./~-]+\.\w+$"))

# Files that hold a token, beyond CREDENTIALS: a workload's identity, and those that a variable names

TOKEN_FILE: |-
  r"(^|[=@<])\$\{?(\w*(TOKEN|CREDENTIALS?|SECRETS?|PASS(WORD)?|PRIVATE_KEY)_?(FILE|PATH)|\w*_CREDENTIALS|KUBECONFIG|"
    + r"NETRC|(NPM_CONFIG|npm_config)_(USERCONFIG|userconfig))(:?[-?][^}]*)?\}?$|"
    + r"\$\{?(DOCKER_CONFIG|GH_CONFIG_DIR|CLOUDSDK_CONFIG|AZURE_CONFIG_DIR|CARGO_HOME|CODEX_HOME|HF_HOME)\}?/"
    + r"(config\.json|hosts\.yml|auth\.json|[\w.-]*(credentials|[tT]oken)[\w.-]*)$|"
    + r"/run/secrets/.+|GitHub CLI/hosts\.yml$|"
    + NAMED(r"\.(gemini|qwen)/oauth_creds\.json|(opencode|containers|composer)/auth\.json|glab-cli/config\.yml|"
      + r"\.m2/settings(-security)?\.xml|\.gradle/gradle\.properties|pypoetry/auth\.toml|git/credentials|_netrc|"
      + r"\.mylogin\.cnf|\.boto|\.databrickscfg|\.pulumi/credentials\.json|doctl/config\.yaml|pgpass\.conf|"
      + r"Web\\? Data|Local\\? State|Cookies\.binarycookies")

PROCESS_MEMORY: ROOT + "proc/[^/]+/(task/[^/]+/)?(environ|mem)$"

# What steers an agent, beyond AGENT_SETTINGS

AGENT_FOLDER: |-
  r"(?i)((^|[/=])(\.|\.config/|\.local/share/|etc/|AppData/\w+/|[%$][\w:]*DATA%?/|ProgramData/(OpenAI/)?|"
    + r"Application.? Support/|Documents/)"
    + r"(agents|aider|amp|ampcode|antigravity|augment|claude|clawdbot|cline|clinerules|codeium|codex|continue|copilot|"
    + r"crush|cursor|devin|factory|gemini|github-copilot|goose|grok|hermes|junie|kilo|kimi|kiro|openclaw|opencode|"
    + r"openhands|pi|qwen|roo|windsurf)(-?(cli|code))?|"
    + r"\$\{?(CLAUDE|CODEX|COPILOT|GEMINI|HERMES|KIMI|OPENCLAW|OPENCODE|QWEN)\w*_(HOME|DIR)\}?)"

AGENT_FILES: |-
  AGENT_SETTINGS + "|(" + AGENT_FOLDER + r"/((agent|antigravity[\w-]*|config|data|settings|windsurf|profiles/[^/]+)/)*"
    + r"(([\w-]*[_-])?(settings|config|hooks|mcp|permissions|requirements|defaults|cli)[\w.-]*\.(jsonc?|toml|ya?ml)|"
    + r"(hooks|plugins?|extensions|policies|managed-settings\.d)(/.*)?)$)|"
    + NAMED(r"\.?(opencode|crush|openclaw|clawdbot|kilo)\.json[c5]?|\.aider\.conf\.yml|\.vscode/mcp\.json|"
      + r"\.github/hooks(/.*)?|claude_desktop_config\.json|(hooks|plugins?|extensions)/(numbat|tamis)([./-].*)?")

# SQL that drops or empties a whole table or more

DESTRUCTIVE_SQL: |-
  r"(?im)(^|;|\*/|\$\s*begin\b)\s*(drop\s+(database|schema|table|keyspace|owned)\b|truncate\s|"
    + r"delete\s+from\s+[^\s;]+\s*(where\s+(true|1\s*=\s*1)\s*)?(;|\z))"

# Whether a word is the program or what it is asked to run, as in `npx prisma`, `bin/rails` or `python -m alembic`

STARTS(c, pattern): |-
  !(c.name in ["echo", "printf", "grep", "rg", "git", "man", "which", "cat"]) && !ONLY_ASKS(c) &&
  HAS(c, "(^|/)(" + pattern + r")(@[\w.]+)?$")
