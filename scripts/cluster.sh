#!/usr/bin/env bash
# Apache Hadoop's own HDFS and YARN on this machine, for tests. It needs Java 17 and Maven.
#   eval "$(scripts/cluster.sh start)"
#   scripts/cluster.sh stop
# The shuffle and the application masters listen on every interface, and nothing authenticates.
set -euo pipefail
. "$(dirname "$0")/python.sh"
home=${MRCUBE_CLUSTER:-$root/.cluster}
run=$home/run
version=3.4.2
port=${MRCUBE_CLUSTER_PORT:-19100}
flags="--add-opens=java.base/java.lang=ALL-UNNAMED --add-exports=java.base/sun.net.dns=ALL-UNNAMED"
flags="$flags --add-exports=java.base/sun.net.util=ALL-UNNAMED -XX:TieredStopAtLevel=1 -XX:+UseSerialGC"

fail() { echo "$*" >&2 && exit 1; }

fetch() {
  [ ! -e "$home/fetched" ] || return 0
  command -v mvn >/dev/null || fail "Maven fetches Hadoop's jars. Install it, and Java 17."
  mkdir -p "$home"
  {
    echo "<project><modelVersion>4.0.0</modelVersion><groupId>mrcube</groupId>"
    echo "<artifactId>cluster</artifactId><version>1</version><dependencies>"
    # The test jar holds the web apps without which HDFS does not start.
    for name in streaming common hdfs hdfs:test-jar hdfs-client \
      yarn-server-{resourcemanager,nodemanager,timelineservice} \
      mapreduce-client-{app,jobclient,shuffle,hs}; do
      case $name in *:*) type=${name#*:} ;; *) type=jar ;; esac
      echo "<dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-${name%:*}</artifactId>"
      echo "<version>$version</version><type>$type</type></dependency>"
    done
    echo "</dependencies></project>"
  } >"$home/pom.xml"
  mvn --quiet --batch-mode --file "$home/pom.xml" dependency:copy-dependencies -DoutputDirectory="$home/jars" >&2
  touch "$home/fetched"
}

# site NAME KEY=VALUE...
site() {
  local file=$home/etc/hadoop/$1-site.xml setting
  shift
  {
    echo "<configuration>"
    for setting in "$@"; do
      echo "<property><name>${setting%%=*}</name><value>${setting#*=}</value></property>"
    done
    echo "</configuration>"
  } >"$file"
}

configure() {
  local at=127.0.0.1 path="$home/etc/hadoop,$home/jars/*"
  mkdir -p "$home/bin" "$home/etc/hadoop" "$run/logs"
  cat >"$home/bin/hadoop" <<LAUNCHER
#!/usr/bin/env bash
# Maven's jars come without Hadoop's launcher. This one only picks the main class.
case \$1 in
  version) main=org.apache.hadoop.util.VersionInfo ;;
  fs) main=org.apache.hadoop.fs.FsShell ;;
  jar) main=org.apache.hadoop.util.RunJar ;;
  *) main=\$1 ;;
esac
shift
exec "$JAVA_HOME/bin/java" $flags -Xmx512m -cp "$home/etc/hadoop:$home/jars/*" "\$main" "\$@"
LAUNCHER
  chmod +x "$home/bin/hadoop"
  printf '%s\n' "log4j.rootLogger=INFO,console" \
    "log4j.appender.console=org.apache.log4j.ConsoleAppender" \
    "log4j.appender.console.target=System.err" \
    "log4j.appender.console.layout=org.apache.log4j.PatternLayout" \
    "log4j.appender.console.layout.ConversionPattern=%d{ISO8601} %p %c{2}: %m%n" \
    "log4j.logger.org.apache.hadoop.util.NativeCodeLoader=ERROR" >"$home/etc/hadoop/log4j.properties"
  site core "fs.defaultFS=hdfs://$at:$port" "hadoop.tmp.dir=$run/data"
  site hdfs dfs.replication=1 dfs.namenode.safemode.extension=0 dfs.datanode.hostname=$at \
    "dfs.namenode.http-address=$at:$((port + 1))" "dfs.datanode.address=$at:$((port + 2))" \
    "dfs.datanode.http.address=$at:$((port + 3))" "dfs.datanode.ipc.address=$at:$((port + 4))"
  site yarn "yarn.resourcemanager.hostname=$at" "yarn.nodemanager.hostname=$at" \
    "yarn.resourcemanager.address=$at:$((port + 5))" \
    "yarn.resourcemanager.scheduler.address=$at:$((port + 6))" \
    "yarn.resourcemanager.resource-tracker.address=$at:$((port + 7))" \
    "yarn.resourcemanager.admin.address=$at:$((port + 8))" \
    "yarn.resourcemanager.webapp.address=$at:$((port + 9))" \
    "yarn.nodemanager.localizer.address=$at:$((port + 10))" \
    "yarn.nodemanager.webapp.address=$at:$((port + 11))" \
    "yarn.application.classpath=$path" "yarn.nodemanager.log-dirs=$run/logs/tasks" \
    yarn.resourcemanager.scheduler.class=org.apache.hadoop.yarn.server.resourcemanager.scheduler.fifo.FifoScheduler \
    yarn.nodemanager.aux-services=mapreduce_shuffle yarn.nodemanager.vmem-check-enabled=false \
    yarn.nodemanager.resource.memory-mb=5632 yarn.scheduler.minimum-allocation-mb=256 \
    yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage=99 \
    yarn.resourcemanager.nodemanagers.heartbeat-interval-ms=100
  site mapred mapreduce.framework.name=yarn "mapreduce.application.classpath=$path" \
    "mapreduce.shuffle.port=$((port + 12))" mapreduce.job.reduce.slowstart.completedmaps=1 \
    "mapreduce.admin.map.child.java.opts=$flags" "mapreduce.admin.reduce.child.java.opts=$flags" \
    "yarn.app.mapreduce.am.command-opts=$flags -Xmx512m" yarn.app.mapreduce.am.resource.mb=1024 \
    yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms=100 \
    mapreduce.client.progressmonitor.pollinterval=100 mapreduce.client.completion.pollinterval=100
}

# daemon NAME CLASS
daemon() {
  nohup "$home/bin/hadoop" "org.apache.hadoop.$2" </dev/null >"$run/logs/$1.log" 2>&1 &
  echo $! >"$run/$1.pid"
}

# await NAME TEXT. With no live NodeManager, a job would wait in silence for ever.
await() {
  local tries=0
  until grep -qs "$2" "$run/logs/$1.log"; do
    if [ $((tries += 1)) -gt 600 ] || ! kill -0 "$(cat "$run/$1.pid")" 2>/dev/null; then
      stop
      fail "The $1 did not start. See $run/logs/$1.log"
    fi
    sleep 0.2
  done
}

is_ours() { [ -f "$1" ] && ps -ww -o args= -p "$(cat "$1")" | grep -qF "$home/etc/hadoop"; }

stop() {
  local file tries
  # The NodeManager goes first: it ends its tasks, and it lingers once its master has gone.
  for file in "$run"/{nodemanager,resourcemanager,datanode,namenode}.pid; do
    tries=0
    if is_ours "$file"; then kill "$(cat "$file")"; fi
    while is_ours "$file"; do
      [ $((tries += 1)) -lt 50 ] || kill -9 "$(cat "$file")"
      sleep 0.2
    done
    rm -f "$file"
  done
}

start() {
  command -v java >/dev/null || fail "Hadoop needs Java 17. Install it."
  JAVA_HOME=$(java -XshowSettings:properties -version 2>&1 | sed -n 's/^ *java.home = //p')
  export JAVA_HOME HADOOP_HOME=$home HADOOP_CONF_DIR=$home/etc/hadoop
  if ! is_ours "$run/nodemanager.pid"; then
    stop
    rm -rf "$run"
    fetch
    configure
    "$home/bin/hadoop" org.apache.hadoop.hdfs.server.namenode.NameNode -format >"$run/logs/format.log" 2>&1
    daemon namenode hdfs.server.namenode.NameNode
    daemon resourcemanager yarn.server.resourcemanager.ResourceManager
    daemon datanode hdfs.server.datanode.DataNode
    daemon nodemanager yarn.server.nodemanager.NodeManager
    await datanode "Successfully sent block report"
    await nodemanager "Registered with ResourceManager"
  fi
  printf 'export %s=%q\n' JAVA_HOME "$JAVA_HOME" HADOOP_HOME "$home" HADOOP_CONF_DIR "$HADOOP_CONF_DIR" \
    MRCUBE_TEST_HDFS "hdfs://127.0.0.1:$port"
  printf 'export PATH=%q:"$PATH"\n' "$home/bin"
}

case ${1:-} in
  start | stop | fetch) "$1" ;;
  *) fail "usage: $0 start|stop|fetch" ;;
esac
