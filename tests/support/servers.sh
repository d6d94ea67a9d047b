#!/bin/bash
# Runs Debian's nginx, Redis and PostgreSQL in the current directory, as an ordinary user.
#
#     servers.sh NGINX_PORT REDIS_PORT POSTGRES_PORT
#
# They listen on those ports of the loopback address. The script prints "ready", and then reads
# lines of "SERVER SECONDS". It keeps that server busy for that long, and prints "done". At the end
# of its input it stops the servers.
set -eu

nginx_port=$1 redis_port=$2
postgres=(/usr/lib/postgresql/*/bin/postgres)
PATH=${postgres[-1]%/*}:/usr/sbin:$PATH
PGPASSWORD=$(openssl rand -hex 16)
export PGHOST=127.0.0.1 PGPORT=$3 PGDATABASE=postgres PGPASSWORD

# Standard output is for the answers alone.
exec 3>&1 >&2
trap 'jobs -p | xargs -r kill -INT; wait' EXIT

start_nginx() {
	openssl req -config /dev/null -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
		-subj /CN=localhost -keyout key.pem -out certificate.pem
	mkdir -p html
	seq 2000 >html/index.html
	cat >nginx.conf <<-END
		daemon off; pid nginx.pid; error_log stderr; worker_processes 2;
		events {}
		http {
			client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
			uwsgi_temp_path temp; scgi_temp_path temp;
			access_log /dev/null; gzip on; keepalive_requests 50;
			server {
				listen 127.0.0.1:$nginx_port ssl;
				ssl_certificate certificate.pem; ssl_certificate_key key.pem;
				location ~ ^/page/[0-9]+$ { try_files /index.html =404; }
			}
		}
	END
	nginx -p "$PWD" -c nginx.conf -e stderr &
}

# The package of the tools has the whole server, without the system service.
start_redis() {
	ln -sf "$(command -v redis-check-rdb)" redis-server
	./redis-server --bind 127.0.0.1 --port "$redis_port" --pidfile redis.pid --save '' \
		--appendonly yes &
}

start_postgres() {
	initdb --no-sync --auth=scram-sha-256 --pwfile=<(echo "$PGPASSWORD") --locale=C data
	postgres -D data -h 127.0.0.1 -k '' -c fsync=off &
}

are_ready() {
	[[ -f nginx.pid && -f redis.pid ]] && pg_isready --quiet
}

load_nginx() {
	wrk -t 1 -c 8 -d "$1" -H 'Accept-Encoding: gzip' "https://127.0.0.1:$nginx_port/page/1"
}

load_redis() {
	timeout "$1" redis-benchmark -p "$redis_port" -q -l -n 5000 -r 10000 -P 16 -c 8 \
		-t set,get,incr,lpush,lpop,sadd,hset,zadd,zpopmin,mset >/dev/null || (($? == 124))
}

load_postgres() {
	pgbench --no-vacuum --client=4 --time="$1"
}

start_nginx
start_redis
start_postgres
until are_ready; do
	(($(jobs -rp | wc -l) == 3))
	sleep 0.1
done
pgbench --initialize --quiet
echo ready >&3
while read -r server seconds; do
	"load_$server" "$seconds" </dev/null
	echo "done" >&3
done
