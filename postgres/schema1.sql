-- Version 1. It runs with the store's schema as its search path. See docs/postgres.md.

create table version (version integer primary key);

-- A commit on a stream locks this row and changes it.
create table streams (
	stream bytea primary key,
	stamp bytea not null,
	xid xid8 not null default pg_current_xact_id()
) with (fillfactor = 50);

-- A stream's own keys. One too long for an index is in long_key, and key is its start and its hash.
create table entries (
	stream bytea,
	key bytea,
	long_key bytea,
	value bytea not null,
	primary key (stream, key)
) with (toast_tuple_target = 8160);
-- Segments are compressed already.
alter table entries alter value set storage external;

-- Names, and the lists of unfinished work. Where the key has no stream's id, stream is its hash.
create table listings (
	stream bytea,
	key bytea,
	long_key bytea,
	value bytea not null,
	claimant bytea,
	claimed_until timestamptz,
	primary key (stream, key)
);
create index on listings (key);

-- Always empty: see barrier.
create table barriers (stream bytea);
alter table barriers replica identity full;

create function require_primary() returns void language plpgsql as $$
begin
	if pg_is_in_recovery() then
		raise read_only_sql_transaction using message = 'the server is a standby';
	end if;
end $$;

-- The start of a transaction that commits. It inherits no setting that would weaken the commit or hide its warning.
create function enter(idle_ms bigint, out clock timestamptz, out replicated boolean, out horizon bigint) language plpgsql as $$
declare
	ignored text;
begin
	if current_setting('synchronous_commit') not in ('on', 'remote_apply') then
		ignored := set_config('synchronous_commit', 'on', true);
	end if;
	ignored := set_config('client_min_messages', 'warning', true) || set_config('statement_timeout', '0', true) ||
		set_config('lock_timeout', '0', true) || set_config('idle_in_transaction_session_timeout', idle_ms::text, true);
	clock := clock_timestamp();
	replicated := current_setting('synchronous_standby_names') <> '';
	horizon := pg_snapshot_xmin(pg_current_snapshot())::text::bigint;
end $$;

-- A commit waits for the standbys only if its transaction wrote.
create function barrier(id bytea) returns void language plpgsql :planned as $$
declare
	place tid;
begin
	insert into barriers values (id) returning ctid into place;
	delete from barriers where ctid = place;
end $$;

create function stamp(id bytea, locking boolean, out stamp bytea, out xid bigint) language plpgsql :planned as $$
begin
	perform require_primary();
	if locking then
		select s.stamp, s.xid::text::bigint into stamp, xid from streams s where s.stream = id for update;
	else
		select s.stamp, s.xid::text::bigint into stamp, xid from streams s where s.stream = id;
	end if;
end $$;

-- The places of the streams whose stamps do not start as given.
create function moved(ids bytea[], starts bytea[]) returns setof bigint language plpgsql :planned as $$
begin
	perform require_primary();
	return query select c.n from unnest(ids, starts) with ordinality c (id, start, n)
		left join streams s on s.stream = c.id
		where substr(s.stamp, 1, 16) is distinct from c.start;
end $$;

create function get(own boolean, id bytea, wanted bytea) returns bytea language plpgsql stable :planned as $$
begin
	perform require_primary();
	if own then
		return (select value from entries where stream = id and key = wanted);
	end if;
	return (select value from listings where stream = id and key = wanted);
end $$;

-- The keys in [lo, hi), whose column key is in [least_key, past_key), until they have used up the budget.
-- Long keys that start alike are out of order, so they are never split. With budget left, there are no more.
create function scan(way text, id bytea, least_key bytea, past_key bytea, lo bytea, hi bytea, budget integer)
returns table (full_key bytea, data bytea) language plpgsql stable :planned as $$
declare
	source refcursor;
	short bytea;
	long bytea;
	previous bytea;
begin
	perform require_primary();
	case way
	when 'up' then
		open source no scroll for select key, long_key, value from entries where stream = id and key >= least_key and key < past_key order by key;
	when 'down' then
		open source no scroll for select key, long_key, value from entries where stream = id and key >= least_key and key < past_key order by key desc;
	when 'across' then
		open source no scroll for select key, long_key, value from entries where (stream, key) >= (id, least_key) order by stream, key;
	when 'listings' then
		open source no scroll for select key, long_key, value from listings where key >= least_key and key < past_key order by key;
	end case;
	loop
		fetch source into short, long, data;
		exit when not found or short >= past_key or (budget <= 0 and (long is null or substr(short, 1, 2000) is distinct from previous));
		full_key := coalesce(long, short);
		continue when long is not null and (long < lo or long >= hi);
		previous := substr(long, 1, 2000);
		budget := budget - greatest(length(full_key) + length(data), 256);
		return next;
	end loop;
	close source;
end $$;

-- Swaps the stamps that are as expected and not locked, and says which. An empty stamp deletes the stream.
create function swap(ids bytea[], olds bytea[], news bytea[]) returns boolean[] language plpgsql :planned as $$
declare
	won boolean[] := array_fill(false, array[cardinality(ids)]);
	change record;
begin
	for change in
		with locked as (
			select c.id, c.stamp, c.n from unnest(ids, olds, news) with ordinality c (id, was, stamp, n)
			join streams s on s.stream = c.id and s.stamp = c.was for update of s skip locked)
		update streams s set stamp = l.stamp, xid = default from locked l where s.stream = l.id returning l.id, l.stamp, l.n
	loop
		won[change.n] := true;
		if change.stamp = '' then
			delete from streams where stream = change.id;
		end if;
	end loop;
	return won;
end $$;

-- Makes the deletions, and then the puts, of the changes that have won.
create function apply(won boolean[],
	cut_by integer[], cut_own boolean[], cut_ids bytea[], least_keys bytea[], past_keys bytea[], los bytea[], his bytea[],
	put_by integer[], put_own boolean[], put_ids bytea[], keys bytea[], long_keys bytea[], put_values bytea[])
returns boolean[] language plpgsql :planned as $$
begin
	if cardinality(cut_by) > 0 then
		delete from entries e using unnest(cut_by, cut_own, cut_ids, least_keys, past_keys, los, his) c (n, own, id, least_key, past_key, lo, hi)
			where won[c.n] and c.own and e.stream = c.id and e.key >= c.least_key and e.key < c.past_key
			and (e.long_key is null or (e.long_key >= c.lo and e.long_key < c.hi));
		delete from listings l using unnest(cut_by, cut_own, cut_ids, least_keys) c (n, own, id, key)
			where won[c.n] and not c.own and l.stream = c.id and l.key = c.key;
	end if;
	insert into entries (stream, key, long_key, value)
		select id, key, long_key, value from unnest(put_by, put_own, put_ids, keys, long_keys, put_values) p (n, own, id, key, long_key, value)
		where won[n] and own
		on conflict (stream, key) do update set value = excluded.value;
	if false = any(put_own) then
		insert into listings (stream, key, long_key, value)
			select id, key, long_key, value from unnest(put_by, put_own, put_ids, keys, long_keys, put_values) p (n, own, id, key, long_key, value)
			where won[n] and not own
			on conflict (stream, key) do update set value = excluded.value;
	end if;
	return won;
end $$;

-- Takes a piece of background work for a while, unless another process has it.
create function claim(id bytea, listed bytea, process bytea) returns boolean language plpgsql :planned as $$
begin
	perform from listings where stream = id and key = listed
		and (claimant is null or claimant = process or claimed_until < now()) for update skip locked;
	if found then
		update listings set claimant = process, claimed_until = now() + interval '5 seconds' where stream = id and key = listed;
	end if;
	return found;
end $$;
