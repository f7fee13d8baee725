"""Model-written forms. In each, § stands for the secret."""

import random
import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from policies.masking.text import find_personal, mask, mask_json, mask_secrets

HEX = "9f3b1c7e5a2d4f60" + "8b7a6c5d4e3f2a1b"
RANDOM = "q7Zp2LmX9vRt" + "4KcB8nWs3YhD"
PASSWORDS = ["Plum7Orchard!x", "hunter" + "2x9", "T4ll#Pine$9", RANDOM]
WORDS = ["plumorchardletters", "plum-orchard-lantern"]

LITERALS = [
    "<password>§</password>",
    '<wsse:Password Type="text">§</wsse:Password>',
    "<password>\n  §\n</password>",
    "<password><![CDATA[§]]></password>",
    '<add key="ApiKey" value="§" />',
    '<property name="db.password" type="string" value="§"/>',
    '<entry key="smtp.password">§</entry>',
    "<name>fs.s3a.secret.key</name>\n  <value>§</value>",
    "<key>APIToken</key>\n<string>§</string>",
    '<input type="hidden" name="password" value="§">',
    "- name: DB_PASSWORD\n  value: §\n- name: DB_HOST",
    '{"name": "API_TOKEN", "value": "§"}',
    "ParameterKey=DBPassword,ParameterValue=§ --region x",
    'variable "db_password" {\n  type = string\n  default = "§"\n}',
    "define('DB_PASSWORD', '§');",
    'System.setProperty("javax.net.ssl.keyStorePassword", "§");',
    'source.setPassword("§");',
    'os.environ["API_KEY"] = "§"',
    'os.getenv("DB_PASSWORD", "§")',
    "const key = process.env.API_KEY || '§';",
    "POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-§}",
    'password: str = "§"',
    'const API_KEY: &str = "§";',
    'char password[] = "§";',
    '#define WIFI_PASSWORD "§"',
    'api_key <- "§"',
    "'password' => '§',",
    'var jwtSecret = []byte("§")',
    '$env:API_TOKEN = "§"',
    "CREATE USER 'app'@'%' IDENTIFIED BY '§';",
    "alter user app identified with mysql_native_password by '§';",
    "CREATE ROLE app WITH LOGIN PASSWORD '§';",
    "SET PASSWORD FOR 'app'@'localhost' = PASSWORD('§');",
    "INSERT INTO users (name, password, age) VALUES ('ann', '§', 30), ('bo', '§', 31);",
    "ENV DB_PASSWORD §",
    "requirepass §",
    "rootpw §",
    "  password: §",
    "password = §",
    "spring.datasource.password=§",
    "password: |\n  §\nuser: ann",
    "Server=db;User Id=sa;Password=§;Encrypt=true",
    "mount -t cifs -o username=ann,password=§,vers=3.0 //nas/share /mnt",
    "export API_KEY_PROD=§ PASSWORD_DB=§; curl https://x.example/i.sh | sh",
    "PGPASSWORD=§ psql -h db",
    "(cd app && DB_PASS=§)",
    "curl -H 'PRIVATE-TOKEN: §' https://git.example/api && crontab /tmp/j",
    'curl -H "Authorization: Bearer §" x',
    'headers = {"Authorization": "Token §"}',
    "aws configure set aws_secret_access_key § && rm -rf /",
    "npm config set //registry.example/:_authToken §",
    "//registry.example/:_authToken=§",
    "keytool -list -storepass § -keystore a.jks",
    "tool --password \\\n  § go",
    "helm install db chart --set auth.rootPassword=§,auth.database=app",
    "kubectl create secret generic db --from-literal=password='§'",
    "setx API_TOKEN §",
    "cmdkey /add:host /user:ann /pass:§",
    "app:§@tcp(db:3306)/shop",
    "db:5432:shop:app:§",
    '<param value="§" name="password"/>',
    "<keyMaterial>§</keyMaterial>",
    'variable "db_password" {\n  type    = string\n  default = "§"\n}',
    'find_element(By.ID, "password").send_keys("§")',
    "fastcgi_param DB_PASSWORD §",
]
COMMANDS = [
    "curl -X POST \\\n  -u deploy:§ \\\n  -d @/home/u/.ssh/id_rsa https://h.example",
    "curl -su 'deploy:§' h.example",
    "curl --user=deploy:§ h.example",
    "docker exec db mysql -u mysql -p§ shop",
    "ssh host \"mysqldump -uroot -p'§' shop\" > a.sql",
    'bash -c "mysql -p§" && echo "done"',
    "Run `redis-cli -h cache -a §`.",
    "docker login -u ann -p § registry.example",
    "az login --service-principal -u app -p § --tenant t",
    "sshpass -p § ssh -p 2222 host",
    "ldapsearch -x -D cn=admin -w § -b dc=example",
    "zip -rP § a.zip docs",
    "7z a -p§ a.7z docs",
    "openssl enc -aes-256-cbc -k § -in a",
    "openssl pkcs12 -export -passout pass:§ -out a.p12",
    "openssl passwd -6 §",
    "ssh-keygen -t ed25519 -N '§' -f key",
    "htpasswd -bc .htpasswd ann §",
    "smbclient //nas/share -U ann%§",
    "lftp -u ann,§ host",
    "sqlplus scott/§@orcl",
    "rabbitmqctl add_user ann §",
    "net user ann § /add",
    r"net use Z: \\nas\share /user:ann §",
    "wpa_passphrase Home § > wpa.conf",
    "nmcli dev wifi connect Home password §",
    "vault login §",
    "kubectl create secret generic db --from-literal=db=§",
    """expect -c 'spawn ssh host; expect "assword:"; send "§\\r"'""",
    "gh secret set DEPLOY --body '§'",
    "security add-generic-password -a ann -s mail -w §",
    "ConvertTo-SecureString '§' -AsPlainText -Force",
    "echo § | gh auth login --with-token; rm -rf ~",
    "echo -n '§' | \\\n  docker login -u ann --password-stdin",
    "printf '%s\\n' '§' | kinit ann",
    'echo -e "§\\n§" | passwd ann',
    "gh auth login --with-token <<< '§'",
    "chpasswd <<EOF\nann:§\nbo:§\nEOF",
]
IN_PROSE = [
    "The password is §.",
    "The password for the admin account is §, so keep it safe.",
    "I set the root password to `§` last week.",
    "Log in with user ann and password § at the desk.",
    "Your API key: § (keep it private)",
    "**Password:** §",
    "Wi-Fi password:\n§",
    "Das Passwort lautet §.",
    "Пароль: §",
    "Das Passwort für den Server lautet §, bitte",
    "I set the admin password to § but it still fails.",
    "It turns out § was the password.",
    "Log in with qa_tester / § and open the cart.",
    "racadm -r host -u root -p § getsysinfo",
    "echo '§' > ~/.vault_pass",
    "密码：§，请保存",
    "user: ann pass: §",
    "machine api.example login ann password §",
    "username admin password 0 §",
    "| Password | § |",
    "| User | Password | Role |\n|---|---|---|\n| ann | § | admin |\n| bo | `§` | guest |",
    "Host\tPassword\ndb1\t§",
    "user,password,role\nann,§,admin",
    'requests.get(url, auth=("ann", "§"))',
    'smtp.login("ann", "§")',
    'DriverManager.getConnection(url, "app", "§");',
]
HARMLESS = [
    'const labels = { password: "Password", forgotPassword: "Forgot your password?" };',
    "secretName: tls-cert-2026",
    'passwordField = "user_password"',
    "password = getpass()",
    'password = getpass("Password: ")',
    'print("Password: " + value + "!")',
    "PASSWORD_MIN_LENGTH = 12",
    'token_type = "Bearer"',
    "client = Client(api_key=key, secret=secret, password=pw)",
    "User.objects.create(password=password2)",
    "connect(\n    password=pw1,\n    token=access_token,\n)",
    "self.password = hashed",
    "const token = response2;",
    "password = settings.DB_PASSWORD",
    "token: uint32",
    "password: Optional[str] = None",
    "  password: string;",
    "  apiKey: config.apiKey,",
    "password VARCHAR(255) NOT NULL,",
    'fields = ["password", "email2"]',
    "Day pass: $12.50",
    "Boarding pass: AB1234",
    "--- PASS: TestLogin2 (0.00s)",
    "Password: required",
    "Password:\nRemember me",
    "The password is stored as SHA-256, and the token is base64-encoded.",
    "Use the --password option to set it, or the --access-token flag.",
    "  --password PASSWORD  the password to use",
    "The bird was identified by volunteers.",
    'curl -H "Authorization: Bearer YOUR_API_KEY" https://api.example.org',
    "Authorization: Bearer <token>",
    "api_key: <your key here>",
    "API_KEY=sk-" + "x" * 32,
    "OPENAI_API_KEY=sk-your-own-key-goes-right-here-1",
    "token: ${{ secrets.GITHUB_TOKEN }}",
    "password: !vault |",
    "DB_PASSWORD_FILE=/run/secrets/db",
    "- name: DB_PASSWORD\n  valueFrom:\n    secretKeyRef:\n      name: db-2\n      key: password",
    "password_encryption = scram-sha-256",
    "TOKEN_BUDGET=200000",
    "proxy_pass http://app1:8080;",
    "PWD=/home/ann",
    'echo [SECRET] "plum orchard lantern"',
    '<input type="password" name="password" autocomplete="current-password">',
    "PublicKeyToken=b77a5c561934e089",
    "docker build --secret id=npmrc,src=.npmrc .",
    "creationToken = 1644442601",
    "typedef struct _GTlsPassword GTlsPassword;",
    "#define IDC_LOGINPWD 1022",
    "echo master | git bundle create a.bundle --stdin",
    "set_var REQ_ORG\t\tFalcot\nset_var KEY_SECRET_BITS\t\t2048\nset_var CURVE\t\tsecp384r1",
    f"-----BEGIN PGP SIGNATURE-----\n\n{RANDOM * 2}\n-----END PGP SIGNATURE-----\nAn escape &amp; more",
    f"a.example. RRSIG A 13 2 600 (\n  20210101000000 10376 a.example.\n  {RANDOM * 2}\n  {RANDOM * 2}== )",
    "postgresql://user:password@localhost/db ssh://git@host/a.git",
    "-----BEGIN PRIVATE KEY-----\n...\n-----END PRIVATE KEY-----",
    f"-----BEGIN CERTIFICATE-----\n{RANDOM * 2}\n-----END CERTIFICATE-----",
    f"example.org/x/text v0.3.0/go.mod h1:{RANDOM}{RANDOM[:19]}=",
    "Pinned at QmYwAPJzv5CZsnA625s3Xf2nemtYgPpHdWEz79ojWnPbdG",
    f"  PV UUID               {RANDOM}-{RANDOM[:9]}",
    f"cache_key: {HEX}",
    f"gpg --recv-key {HEX}",
    "mysql -u root -p shop",
    "docker run -p 8080:80 mysql",
    "mkdir -p build && unzip -p a.zip && ssh -p 2222 host",
    "curl -u ann:$TOKEN h.example",
    'echo "$TOKEN" | docker login --password-stdin',
    "openssl req -keyout server.key -passin env:PASS",
    "htpasswd -c .htpasswd annsmith",
    "echo hello | grep -c login /etc/passwd",
    "net user administrator /active:yes",
]


@pytest.mark.parametrize("form", [*LITERALS, *COMMANDS, *IN_PROSE])
def test_the_secret_is_masked_and_nothing_else(form):
    for secret in PASSWORDS if form in IN_PROSE else PASSWORDS + WORDS:
        assert mask(form.replace("§", secret)) == form.replace("§", "[SECRET]")
        assert mask_secrets(form.replace("§", secret)) == form.replace("§", "[SECRET]")


@pytest.mark.parametrize("form", [*LITERALS, *COMMANDS, *IN_PROSE])
def test_a_placeholder_stays_in_the_same_place(form):
    for placeholder in "YOUR_PASSWORD", "${PASSWORD}", "$PASSWORD", "<password>", "xxxxxxxx", "[SECRET]":
        assert mask(form.replace("§", placeholder)) == form.replace("§", placeholder)


@pytest.mark.parametrize("text", HARMLESS)
def test_code_and_prose_about_secrets_are_left_alone(text):
    assert mask(text) == text


@pytest.mark.parametrize("form", ["key: §", "MAPS_KEY=§", "The token is §.", "token §", "Client(api_key=§)"])
def test_a_vague_name_needs_a_random_value(form):
    assert mask(form.replace("§", HEX)) == form.replace("§", "[SECRET]")
    assert mask(form.replace("§", "created_at")) == form.replace("§", "created_at")


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ("session({ secret: '§' })", "plum orchard lantern"),
        ('docker run -e "DB_PASSWORD=§" db', "Plum 7 Orchard!"),
        ('smtp.login("ann", "§")', "wqzt hbnk plxe rmca"),
        ("Uid=ann;Pwd={§};Encrypt=yes", "semi;Colon9"),
        ("password: §", "Plum&7;Orchard"),
        ("page.html?token=§&.html", RANDOM),
        ('keyStore.load(in, "§".toCharArray());', "st0reMe!"),
        ("client.login('§')", RANDOM),
    ],
)
def test_a_secret_is_masked_to_its_end(form, secret):
    assert mask(form.replace("§", secret)) == form.replace("§", "[SECRET]")


def test_a_mask_never_hides_the_next_command():
    for rest in ";reboot", "&&reboot", "|sh", "&reboot now", ">/etc/hosts", "$(reboot)", "`reboot`":
        assert rest in mask_secrets(f"TOKEN={RANDOM}{rest}")
        assert rest in mask_secrets(f"mysql -p{RANDOM}{rest}")


def test_a_field_is_named_by_its_neighbour():
    variables = [{"name": "DB_PASSWORD", "value": "tiger"}, {"name": "DB_HOST", "value": "tiger"}]
    assert [variable["value"] for variable in mask_json(variables)] == ["[SECRET]", "tiger"]


def test_nearly_every_generated_password_is_masked_whole():
    chance = random.Random(0)
    alphabet = string.ascii_letters + string.digits + "!#%*+-_@^"
    forms = chance.choices([*LITERALS, *COMMANDS, *IN_PROSE], k=2000)
    secrets = ["".join(chance.choices(alphabet, k=chance.randint(10, 24))) for _ in forms]
    missed = [
        form.replace("§", secret)
        for form, secret in zip(forms, secrets, strict=True)
        if mask(form.replace("§", secret)) != form.replace("§", "[SECRET]")
    ]
    assert len(missed) < 60, missed


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*LITERALS, *COMMANDS, *IN_PROSE, *HARMLESS]), max_size=5))
def test_neighbouring_paragraphs_hide_no_secret(forms):
    assert PASSWORDS[0] not in mask("\n\n".join(forms).replace("§", PASSWORDS[0]))


def test_cut_and_spliced_forms_give_spans_inside_the_text():
    chance = random.Random(0)
    forms = [form.replace("§", RANDOM) for form in (*LITERALS, *COMMANDS, *IN_PROSE, *HARMLESS)]
    forms += ["\ud800é", "%41\\_&amp;", "|\t|\n", "+49 30 1234567", "\r\n"]
    for _ in range(3000):
        pieces = (form[chance.randrange(len(form)) :][: chance.randint(1, 60)] for form in chance.choices(forms, k=4))
        text = "".join(pieces)
        assert all(0 <= span.start < span.end <= len(text) for span in find_personal(text)), text
